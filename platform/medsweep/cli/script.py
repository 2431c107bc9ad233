"""The command line of a sweep script: a flag for each field of `Options`."""

import atexit
import gc
import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal

from typer import Option

from medsweep.cli.exits import invocation, new_app, run_and_exit
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.plan.spec import SweepSpec
from medsweep_datasets import InputError

_TYPES = {"data": str | None, "set": list[str] | None, "search": Literal["random", "tpe"] | None}  # narrower as flags
_METAVARS = {"set": "KEY=VALUE", "model_name": "NAME", "confirm": "SEEDS", "time_limit": "2h", "trial": "ID"}
_HELP = {
    "data": (
        "What",
        "A DVC output (NAME or NAME@GIT_REV), a folder, a URI, a digest, or demo. By default, {data}.",
    ),
    "set": ("What", "Fix a setting. May be repeated."),
    "objective": ("What", "What ranks trials: {objectives}."),
    "search": ("What", "How to draw configurations."),
    "seed": ("What", "Seeds the draws and the trials."),
    "name": ("What", "By default, the script's name and a hash of the sweep."),
    "model_name": ("What", "To register the winner under. By default, the model's and the data's."),
    "preset": ("Budget", "One of: {presets}. By default, {preset}."),
    "trials": ("Budget", "Configurations to draw. More extends a sweep."),
    "steps": ("Budget", "The longest trial's steps. Rungs scale with it."),
    "confirm": ("Budget", "Fresh seeds for each finalist; 0 skips."),
    "exact_rows": ("Budget", "Rows for the finalists' exact scores, if the model has any; 0 skips."),
    "time_limit": ("Budget", "Ends the search in time to confirm, test and register."),
    "no_test": ("Budget", "Stop before the test split is opened."),
    "in_process": ("Where", "Train on one device, without Ray."),
    "device": ("Where", "auto takes CUDA if it is there."),
    "pack": ("Where", "Trials on each worker at once. By default, what suits it."),
    "workers": ("Where", "Devices for each trial, with Ray Train's DDP."),
    "max_devices": ("Where", "The most GPUs, or CPU cores, that the sweep takes."),
    "dry_run": ("Other", "Show the plan, with the time and memory to expect."),
    "retry_failed": ("Other", "Run failed trials again."),
    "trial": ("Other", "Rerun one trial in this process, and store nothing."),
    "resume_anyway": ("Other", "Resume the sweep --name although its code changed."),
    "log_examples": ("Other", "Send single patients' scores and pictures to MLflow."),
}


def run_script(sweeps: Sequence[SweepSpec]) -> None:
    """The first sweep is the default, and the help shows its choices."""
    app, by_model = new_app(), {sweep.recipe.name: sweep for sweep in sweeps}

    def main(model: str, **flags: Any) -> None:
        if (sweep := by_model.get(model.lower())) is None:
            raise InputError(f"There is no model {model!r}. This script has: {', '.join(by_model)}.")
        from medsweep.driver.run import carry_out

        carry_out(make_plan(sweep, Options(**flags), invocation()))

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
    choices = {"data": first.data, "preset": first.default_preset, "presets": ", ".join(first.presets)}
    choices["objectives"] = ", ".join(objective.name for objective in first.recipe.objectives)

    def flag(name: str, kind: Any, default: Any, panel: str, help: str, **settings: Any) -> Parameter:
        option = Option(f"--{name.replace('_', '-')}", help=help, rich_help_panel=panel, **settings)
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])

    yield flag("model", str, models[0], "What", f"One of: {', '.join(models)}.", hidden=not sweeps[1:])
    for field in fields(Options):
        (panel, help), kind = _HELP[field.name], _TYPES.get(field.name, field.type)
        yield flag(field.name, kind, field.default, panel, help.format_map(choices), metavar=_METAVARS.get(field.name))
