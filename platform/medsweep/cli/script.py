"""The command line of a sweep script."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from typer import Context, Option

from medsweep.cli.exits import invocation, new_app, run_and_exit
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.plan.spec import SweepSpec
from medsweep_datasets import InputError


def _option(panel: str, help: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=help, rich_help_panel=panel, **settings)


def run_script(sweeps: Sequence[SweepSpec]) -> None:
    """The first sweep is the default, and the help shows its choices."""
    app, first, by_model = new_app(), sweeps[0], {sweep.recipe.name: sweep for sweep in sweeps}
    objectives = ", ".join(objective.name for objective in first.recipe.objectives)
    subject = "a model" if sweeps[1:] else first.recipe.name

    @app.command(help=f"Sweep {subject}, test the winner and register it. The same command resumes.")
    def main(
        command: Context,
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
        set: Annotated[
            list[str] | None, _option("What", "Fix a setting. May be repeated.", metavar="KEY=VALUE")
        ] = None,
        objective: Annotated[str | None, _option("What", f"What ranks trials: {objectives}.")] = None,
        search: Annotated[Literal["random", "tpe"] | None, _option("What", "How to draw configurations.")] = None,
        seed: Annotated[int, _option("What", "Seeds the draws and the trials.")] = 0,
        name: Annotated[str | None, _option("What", "By default, the script's name and a hash of the sweep.")] = None,
        model_name: Annotated[
            str | None,
            _option("What", "To register the winner under. By default, the model's and the data's.", metavar="NAME"),
        ] = None,
        preset: Annotated[
            str | None, _option("Budget", f"One of: {', '.join(first.presets)}.", show_default=first.default_preset)
        ] = None,
        trials: Annotated[int | None, _option("Budget", "Configurations to draw. More extends a sweep.")] = None,
        steps: Annotated[int | None, _option("Budget", "The longest trial's steps. Rungs scale with it.")] = None,
        confirm: Annotated[
            int | None, _option("Budget", "Fresh seeds for each finalist; 0 skips.", metavar="SEEDS")
        ] = None,
        exact_rows: Annotated[
            int | None,
            _option("Budget", "Rows for the finalists' exact scores; 0 skips.", hidden=not first.recipe.exact),
        ] = None,
        time_limit: Annotated[
            str | None, _option("Budget", "Ends the search in time to confirm, test and register.", metavar="2h")
        ] = None,
        no_test: Annotated[bool, _option("Budget", "Stop before the test split is opened.", "--no-test")] = False,
        in_process: Annotated[bool, _option("Where", "Train on one device, without Ray.", "--in-process")] = False,
        device: Annotated[Literal["auto", "cpu", "cuda"], _option("Where", "auto takes CUDA if it is there.")] = "auto",
        pack: Annotated[
            int | None, _option("Where", "Trials on each worker at once. By default, what suits it.")
        ] = None,
        workers: Annotated[
            int | None, _option("Where", "Devices for each trial, with Ray Train's DDP.", metavar="N")
        ] = None,
        max_devices: Annotated[
            int | None, _option("Where", "The most GPUs, or CPU cores, that the sweep takes.", metavar="N")
        ] = None,
        dry_run: Annotated[
            bool, _option("Other", "Show the plan, with the time and memory to expect.", "--dry-run")
        ] = False,
        retry_failed: Annotated[bool, _option("Other", "Run failed trials again.", "--retry-failed")] = False,
        trial: Annotated[
            str | None, _option("Other", "Rerun one trial in this process, and store nothing.", metavar="ID")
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
        from medsweep.driver.run import carry_out

        options = Options(**{flag: value for flag, value in command.params.items() if flag != "model"})
        carry_out(make_plan(sweep, options, invocation()))

    # Full collections would walk every object of torch, Ray and MLflow: for seconds in all, and again at exit.
    gc.freeze()
    # Triton's bindings print a page of "leaks" unless their objects are collected.
    atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else gc.freeze())
    run_and_exit(app)
