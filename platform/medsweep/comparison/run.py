"""Trains the cells one after another, and writes their page."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from medsweep.comparison.cells import Cell
from medsweep.comparison.record import record_tables
from medsweep.comparison.results import result_of
from medsweep.comparison.spec import ComparisonSpec
from medsweep.comparison.tables import scores_table, tests_table
from medsweep.comparison.tuning import tuning_budget
from medsweep.console import say
from medsweep.driver.run import drive
from medsweep.errors import NoWinner, SweepError
from medsweep.journal.state import SweepState
from medsweep.pages.blocks import Block, Code, Finding, Page, Table
from medsweep.pages.files import check_page_folder, write_page
from medsweep.pages.printing import print_section
from medsweep.workers.ray import cluster

Outcome = tuple[Cell, SweepState | None]  # None if a seed diverged or failed


def run_comparison(
    comparison: ComparisonSpec, cells: Sequence[Cell], title: str, out: Path, overwrite: bool = False
) -> None:
    check_page_folder(title, out, overwrite)  # a bad path must not come to light only after the training
    with ExitStack() as on_exit:
        for data in {id(cell.plan.data): cell.plan.data for cell in cells}.values():
            on_exit.enter_context(data.held())  # or `prepare` could replace a later cell's shards
        if not cells[0].plan.options.in_process:
            on_exit.enter_context(cluster.connection())  # once, for all the cells
        outcomes = [(cell, _train(cell, f"[{number}/{len(cells)}]")) for number, cell in enumerate(cells, 1)]
    record = record_tables(cells)
    page = Page(title, "Every score is from a test split.", _sections(comparison, outcomes, record))
    for heading, blocks in page.sections.items():
        print_section(heading, [block for block in blocks if block not in record])
    say(f"\nWrote {write_page(page, out, overwrite)[0]}, with tables/ beside it.")
    if failed := sum(state is None for _, state in outcomes):
        raise SweepError(f"{failed} of {len(cells)} cells had a seed that diverged or failed, and are left out.")


def _train(cell: Cell, place: str) -> SweepState | None:
    say(f"{place} {cell.method}, {cell.condition}, on {cell.plan.data.manifest.name}: {cell.created.name}")
    try:
        return drive(cell.plan, cell.created)
    except NoWinner as error:
        say(str(error))
        return None


def _sections(
    comparison: ComparisonSpec, outcomes: Sequence[Outcome], record: Sequence[Table]
) -> dict[str, list[Block]]:
    results, tuning, broken = {}, {}, []
    for key, group in groupby(outcomes, lambda outcome: (outcome[0].condition, outcome[0].method)):
        folds = list(group)
        if len(trained := [(cell, state) for cell, state in folds if state]) == len(folds):
            results[key] = result_of(trained, comparison.measures)
            tuning[key] = tuning_budget([cell.tuned_by for cell, _ in folds])
        else:
            broken.append(Finding(f"{key[1]}, {key[0]}: left out, since a seed diverged or failed."))

    sections: dict[str, list[Block]] = {"Left out": [*broken]}
    reference, cells = next(iter(comparison.methods)), [cell for cell, _ in outcomes]
    for declared in comparison.measures or [cells[0].plan.objective]:
        measure = declared if isinstance(declared, str) else declared.name
        file = re.sub(r"\W", "_", measure)
        scores = scores_table(file, measure, results, tuning, comparison.published.get(measure, {}))
        tables = [table for table in (scores, tests_table(f"{file}_tests", measure, results, reference)) if table]
        sections[measure] = [*tables] or ["Not measured. If it is an exact score, it needs --exact-rows."]
    sections["How this differs from the published protocol"] = [*comparison.differences]
    commits = {trial.provenance["git_commit"] for _, state in outcomes if state for trial in state.trials.values()}
    hours = sum(state.device_hours for _, state in outcomes if state)
    cost = f"{hours:.3g} device hours, at commit {', '.join(sorted(commits))}. To repeat it, or to resume it:"
    return {**sections, "Record": [*record, cost, Code(cells[0].plan.invocation.command)]}
