"""The command line of a sweep script: a flag for each field of `Options`."""

import atexit
import gc
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal

from typer import Argument, Option

from medsweep.cli.exits import invocation, new_app, run_and_exit
from medsweep.plan.options import Options
from medsweep.plan.spec import SweepSpec
from medsweep_datasets import InputError

_TYPES: dict[str, Any] = {  # narrower as flags
    "data": str | None,
    "search": Literal["gp", "tpe", "random"] | None,
    "scheduler": Literal["delayed", "promotion", "stopping"] | None,
    **dict.fromkeys(("set", "require", "warm_start"), list[str] | None),
}
_METAVARS = {"set": "KEY=VALUE", "model_name": "NAME", "confirm": "SEEDS", "time_limit": "2h", "trial": "ID"}
_METAVARS |= {"require": "'METRIC>=X'", "warm_start": "SWEEP...", "folds": "K", "stall_limit": "10m"}
_HELP = {
    "data": (
        "What",
        "A DVC output (NAME or NAME@GIT_REV), a folder, a URI, a digest, or demo. By default, {data}.",
    ),
    "set": ("What", "Fix a setting, or give it a domain, such as 'beta=tune.uniform(0, 1)'. May be repeated."),
    "objective": ("What", "What ranks trials: {objectives}."),
    "require": ("What", "Rank only the trials that meet a bound on another metric. May be repeated."),
    "search": ("What", "How to draw configurations. By default, gp, which learns from every rung."),
    "scheduler": ("What", "The form of ASHA. By default, delayed, which pauses trials and promotes the best."),
    "warm_start": ("What", "Learn from earlier sweeps, and try their winners first."),
    "seed": ("What", "Seeds the draws and the trials."),
    "name": ("What", "By default, the script's name and a hash of the sweep."),
    "model_name": ("What", "To register the winner under. By default, the model's and the data's."),
    "preset": ("Budget", "One of: {presets}. By default, {preset}."),
    "trials": ("Budget", "Configurations to draw. More extends a sweep."),
    "steps": ("Budget", "The longest trial's steps. More continues a finished sweep's best trials."),
    "confirm": ("Budget", "Fresh seeds for each finalist; 0 skips."),
    "folds": ("Budget", "Compare the finalists on K folds of the training and validation patients."),
    "exact_rows": ("Budget", "Rows for the finalists' exact scores, if the model has any; 0 skips."),
    "time_limit": ("Budget", "Ends the search in time to confirm, test and register."),
    "stall_limit": ("Budget", "How long one step or score may take. By default, it follows from the sweep's pace."),
    "no_test": ("Budget", "Stop before the test split is opened."),
    "in_process": ("Where", "Train on one device, without Ray."),
    "device": ("Where", "auto takes CUDA if it is there."),
    "pack": ("Where", "Trials on each worker at once. By default, what suits it."),
    "workers": ("Where", "Devices for each trial, with Ray Train's DDP."),
    "max_devices": ("Where", "The most GPUs, or CPU cores, that the sweep takes."),
    "dry_run": ("Other", "Show the plan, with the time and memory to expect."),
    "retry_failed": ("Other", "Run failed trials again."),
    "no_reuse": ("Other", "Train even the trials that an earlier sweep has stored."),
    "trial": ("Other", "Rerun one trial in this process, and store nothing."),
    "resume_anyway": ("Other", "Resume the sweep --name although its code changed."),
    "log_examples": ("Other", "Send single patients' scores and pictures to MLflow."),
}


def run_script(sweeps: Sequence[SweepSpec]) -> None:
    """The first sweep is the default, and the help shows its choices."""
    app, by_model = new_app(), {sweep.recipe.name: sweep for sweep in sweeps}

    def main(model: str, more_sweeps: list[str] | None, **flags: Any) -> None:
        if more_sweeps and not flags["warm_start"]:
            raise InputError(f"{more_sweeps[0]!r} belongs to no flag. Each --set and --require takes one value.")
        flags["warm_start"] = [*(flags["warm_start"] or ()), *(more_sweeps or ())]
        if (sweep := by_model.get(model.lower())) is None:
            raise InputError(f"There is no model {model!r}. This script has: {', '.join(by_model)}.")
        from medsweep.driver.pretrained import plan_of
        from medsweep.driver.run import carry_out

        carry_out(plan_of(sweep, Options(**flags), invocation()))

    vars(main).update(__signature__=Signature([*_flags(sweeps)]))  # which Typer reads
    main.__annotations__.clear()
    subject = "a model" if sweeps[1:] else sweeps[0].recipe.name
    app.command(help=f"Sweep {subject}, test the winner and register it. The same command resumes.")(main)
    # Full collections would walk every object of torch, Ray and MLflow: for seconds in all, and again at exit.
    gc.freeze()
    # Triton's bindings print a page of "leaks" unless their objects are collected.
    atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else gc.freeze())
    run_and_exit(app)


def _flags(sweeps: Sequence[SweepSpec]) -> Iterator[Parameter]:
    first, models = sweeps[0], [sweep.recipe.name for sweep in sweeps]
    choices = {
        "data": first.data or "none: the recipe reads its own files",
        "preset": first.default_preset,
        "presets": ", ".join(first.presets),
    }
    choices["objectives"] = ", ".join(objective.name for objective in first.recipe.objectives)

    def flag(name: str, kind: Any, default: Any, panel: str, help: str, **settings: Any) -> Parameter:
        option = Option(f"--{name.replace('_', '-')}", help=help, rich_help_panel=panel, **settings)
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])

    # A flag takes one value, so the rest of `--warm-start A B` arrive as arguments.
    rest = Annotated[list[str] | None, Argument(hidden=True, metavar="")]
    yield Parameter("more_sweeps", Parameter.KEYWORD_ONLY, default=None, annotation=rest)
    yield flag("model", str, models[0], "What", f"One of: {', '.join(models)}.", hidden=not sweeps[1:])
    for field in fields(Options):
        (panel, help), kind = _HELP[field.name], _TYPES.get(field.name, field.type)
        yield flag(field.name, kind, field.default, panel, help.format_map(choices), metavar=_METAVARS.get(field.name))
