"""The command line of a sweep script."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

from typer import Option

from medsweep.cli.exits import new_app, run_and_exit
from medsweep.cli.planning import default_preset, make_plan, preset_budget
from medsweep.search.deadline import parse_duration
from medsweep_datasets import InputError

if TYPE_CHECKING:
    from medsweep.sweep import Sweep


def _option(panel: str, help: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help, rich_help_panel=panel, **settings)


def run_script(sweeps: Sequence["Sweep"]) -> NoReturn:
    """The first sweep is the default, and the help shows its choices."""
    app, first, by_model = new_app(), sweeps[0], {sweep.recipe.name: sweep for sweep in sweeps}
    objectives = ", ".join(objective.name for objective in first.recipe.objectives)
    subject = "a model" if sweeps[1:] else first.recipe.name

    @app.command(help=f"Sweep {subject}, test the winner and register it. The same command resumes.")
    def main(
        model: Annotated[
            str, _option("What", f"One of: {', '.join(by_model)}.", hidden=not sweeps[1:])
        ] = first.recipe.name,
        data: Annotated[
            str | None,
            _option(
                "What",
                "A DVC output (NAME or NAME@GIT_REV), a folder or URI of shards, or demo.",
                show_default=first.data,
            ),
        ] = None,
        assignments: Annotated[
            list[str] | None, _option("What", "Fix a setting. May be repeated.", "--set", metavar="KEY=VALUE")
        ] = None,
        objective: Annotated[str | None, _option("What", f"What ranks trials: {objectives}.")] = None,
        search: Annotated[Literal["random", "tpe"] | None, _option("What", "How to draw configurations.")] = None,
        seed: Annotated[int, _option("What", "Seeds the draws and the trials.", min=0, max=2**31 - 1)] = 0,
        name: Annotated[str | None, _option("What", "By default, the script's name and a hash of the sweep.")] = None,
        model_name: Annotated[
            str | None,
            _option("What", "To register the winner under. By default, the model's and the data's.", metavar="NAME"),
        ] = None,
        preset: Annotated[
            str | None, _option("Budget", f"One of: {', '.join(first.presets)}.", show_default=default_preset(first))
        ] = None,
        trials: Annotated[int | None, _option("Budget", "Configurations to draw. More extends a sweep.", min=1)] = None,
        steps: Annotated[
            int | None, _option("Budget", "The longest trial's steps. Rungs scale with it.", min=1)
        ] = None,
        confirm: Annotated[
            int | None, _option("Budget", "Fresh seeds for each finalist; 0 skips.", min=0, metavar="SEEDS")
        ] = None,
        exact_rows: Annotated[
            int | None,
            _option("Budget", "Rows for the finalists' exact scores; 0 skips.", min=0, hidden=not first.recipe.exact),
        ] = None,
        time_limit: Annotated[
            str | None, _option("Budget", "Ends the search in time to confirm, test and register.", metavar="2h")
        ] = None,
        no_test: Annotated[bool, _option("Budget", "Stop before the test split is opened.", "--no-test")] = False,
        device: Annotated[Literal["auto", "cpu", "cuda"], _option("Where", "auto takes CUDA if it is there.")] = "auto",
        pack: Annotated[
            int | None, _option("Where", "Trials on each worker at once. By default, what suits it.", min=1, max=4096)
        ] = None,
        workers: Annotated[
            int | None, _option("Where", "Devices for each trial, with Ray Train's DDP.", min=1, metavar="N")
        ] = None,
        max_devices: Annotated[
            int | None, _option("Where", "The most GPUs, or CPU cores, that the sweep takes.", min=1, metavar="N")
        ] = None,
        dry_run: Annotated[
            bool, _option("Other", "Show the plan, with the time and memory to expect.", "--dry-run")
        ] = False,
        retry_failed: Annotated[bool, _option("Other", "Run failed trials again.", "--retry-failed")] = False,
        trial: Annotated[
            str | None, _option("Other", "Rerun one trial in this process, without Ray.", metavar="ID")
        ] = None,
        resume_anyway: Annotated[
            bool, _option("Other", "Resume the sweep --name although its code changed.", "--resume-anyway")
        ] = False,
        log_examples: Annotated[
            bool, _option("Other", "Send single patients' scores and pictures to MLflow.", "--log-examples")
        ] = False,
    ) -> None:
        if (sweep := by_model.get(model.lower())) is None:
            raise InputError(f"There is no model {model!r}. This script has: {', '.join(by_model)}.")
        if resume_anyway and name is None:
            raise InputError("--resume-anyway needs the sweep's --name, which `medsweep list` shows.")
        if pack and workers:
            raise InputError("--pack puts several trials on a device, and --workers a trial on several. Give one.")
        if workers and max_devices and workers > max_devices:
            raise InputError(f"Each trial needs --workers {workers} devices, and --max-devices allows {max_devices}.")
        plan = make_plan(
            sweep,
            sweep.data if data is None else data,
            preset_budget(sweep, preset).overridden(trials=trials, steps=steps, seeds=confirm, exact_rows=exact_rows),
            assignments or [],
            objective,
            search=search or sweep.search,
            seed=seed,
            name=name,
            given_model_name=model_name,
            device=device,
            pack=pack,
            workers=None if pack else workers or sweep.workers,
            max_devices=max_devices,
            time_limit=None if time_limit is None else parse_duration(time_limit),
            retry_failed=retry_failed,
            test=not no_test,
            resume_anyway=resume_anyway,
            log_examples=log_examples,
        )
        if dry_run:
            from medsweep.stages.dry_run import dry_run as show_plan

            show_plan(plan)
        elif trial is None:
            from medsweep.stages.run import run_sweep

            run_sweep(plan)
        else:
            from medsweep.stages.rerun import rerun_trial

            rerun_trial(plan, trial)

    # Full collections would walk every object of torch, Ray and MLflow: for seconds in all, and again at exit.
    gc.freeze()
    # Triton's bindings print a page of "leaks" unless their objects are collected.
    atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else gc.freeze())
    run_and_exit(app)
