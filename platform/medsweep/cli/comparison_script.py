"""The command line of a comparison's script."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from typer import Option

from medsweep.cli.exits import invocation, new_app, run_and_exit
from medsweep.console import say_table
from medsweep.plan.options import Options
from medsweep_datasets import InputError

if TYPE_CHECKING:
    from medsweep.comparison.spec import ComparisonSpec

Item = TypeVar("Item")
Several = list[str] | None


def run_comparison_script(comparison: "ComparisonSpec") -> None:
    app, asker = new_app(), invocation()
    script = asker.script.stem if asker.script else "notebook"

    @app.command(help="Train and test every method under every condition, and tabulate it. The same command resumes.")
    def main(
        method: Annotated[Several, Option(help=f"Only these, of: {', '.join(comparison.methods)}.")] = None,
        condition: Annotated[Several, Option(help=f"Only these, of: {', '.join(comparison.conditions)}.")] = None,
        data: Annotated[Several, Option(help="The folds, in place of the script's. Give it once for each.")] = None,
        tuned: Annotated[
            Several, Option(help="Take a finished sweep's settings. May be repeated.", metavar="METHOD=SWEEP")
        ] = None,
        assignments: Annotated[Several, Option("--set", help="Fix a setting of all.", metavar="KEY=VALUE")] = None,
        preset: Annotated[str, Option(help=f"One of: {', '.join(comparison.seeds)}.")] = (
            "full" if "full" in comparison.seeds else next(iter(comparison.seeds))
        ),
        seeds: Annotated[int | None, Option(help="For each fold. More extends a comparison.", min=1)] = None,
        steps: Annotated[int | None, Option(help="For every method.", min=1)] = None,
        exact_rows: Annotated[int | None, Option(help="Rows for the exact scores; 0 skips.", min=0)] = None,
        stall_limit: Annotated[str | None, Option(help="How long one step or score may take.", metavar="10m")] = None,
        in_process: Annotated[bool, Option("--in-process", help="Train on one device, without Ray.")] = False,
        device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto takes CUDA if it is there.")] = "auto",
        max_devices: Annotated[int | None, Option(help="The most GPUs, or CPU cores, to take.", min=1)] = None,
        out: Annotated[Path | None, Option(help="The folder for the tables.", show_default="in MEDSWEEP_HOME")] = None,
        overwrite: Annotated[
            bool, Option("--overwrite", help="Replace files in --out that this comparison did not write.")
        ] = False,
        retry_failed: Annotated[bool, Option("--retry-failed", help="Run failed seeds again.")] = False,
        dry_run: Annotated[bool, Option("--dry-run", help="Check and list the cells, and train nothing.")] = False,
    ) -> None:
        from medsweep.comparison.cells import plan_cells
        from medsweep.comparison.record import record_tables
        from medsweep.comparison.run import run_comparison
        from medsweep.pages.tables import text_rows
        from medsweep.storage.home import private_home

        (preset,) = _chosen("preset", comparison.seeds, [preset])
        conditions = _chosen("condition", comparison.conditions, condition)
        asked = replace(
            comparison,
            methods=_chosen("method", comparison.methods, method),
            conditions={name: replace(one, folds=data or one.folds) for name, one in conditions.items()},
            seeds={preset: seeds or comparison.seeds[preset]},
            steps={preset: steps} if steps else comparison.steps,
            tuned_by=_tuned_by(comparison, tuned or []),
        )
        options = Options(
            preset=preset,
            set=assignments,
            exact_rows=exact_rows,
            stall_limit=stall_limit,
            retry_failed=retry_failed,
            in_process=in_process,
            device=device,
            max_devices=max_devices,
        )
        cells = list(plan_cells(asked, options, asker))
        if dry_run:
            for table in record_tables(cells):
                say_table(text_rows(table))
        else:
            folder = out or private_home() / "comparisons" / f"{script}-{preset}"
            run_comparison(asked, cells, f"{script}, {preset}", folder, overwrite)

    run_and_exit(app)


def _chosen(kind: str, known: Mapping[str, Item], names: Sequence[str] | None) -> dict[str, Item]:
    """In the script's order, whatever the letter case."""
    for name in names or []:
        if name.lower() not in map(str.lower, known):
            raise InputError(f"There is no {kind} {name!r}. This script has: {', '.join(known)}.")
    return {name: item for name, item in known.items() if not names or name.lower() in map(str.lower, names)}


def _tuned_by(comparison: "ComparisonSpec", flags: Sequence[str]) -> dict[str, Sequence[str]]:
    given: dict[str, list[str]] = {}
    for flag in flags:
        method, equals, sweep = flag.rpartition("=")
        if not equals:
            raise InputError(f"--tuned takes METHOD=SWEEP, not {flag!r}.")
        (method,) = _chosen("method", comparison.methods, [method])
        given.setdefault(method, []).append(sweep)
    if unknown := comparison.tuned_by.keys() - comparison.methods.keys():
        raise InputError(
            f"tuned_by names {', '.join(sorted(unknown))}, and the methods are {', '.join(comparison.methods)}."
        )
    return {**comparison.tuned_by, **given}
