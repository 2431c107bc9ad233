"""Commands for finished sweeps: comparing, handing over and deleting."""

import sys
from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option

from medsweep import settings
from medsweep.cli.reader_options import Overwrite
from medsweep.cli.sweep_commands import SweepName
from medsweep.console import say
from medsweep.journal.lease import LOCK_FILE, holding_lease
from medsweep.journal.status import read_state, require_no_unseen_driver
from medsweep.storage.layout import sweep_folder
from medsweep_datasets.errors import InputError


def compare(names: Annotated[list[str], Argument(help="Two or more. Each is set against the first.")]) -> None:
    """Show how finished sweeps differ, and set their winners side by side."""
    from medsweep.comparison.finished import compare_sweeps
    from medsweep.pages.printing import print_section

    for heading, blocks in compare_sweeps(names).items():
        print_section(heading, blocks)


def export(
    name: SweepName, out: Annotated[Path, Option(help="The folder to write to.")], overwrite: Overwrite = False
) -> None:
    """Write what can be published of a sweep: its model, report, trials and code. It holds no patient's data."""
    state = read_state(name)
    from medsweep.export.study import export_study

    lacks = export_study(state, out, overwrite)
    say("\n".join([f"Wrote {out}. Its README.md says how to use the model and repeat the study.", *lacks]))
    if state.started and state.started.snapshot:
        say("Before you publish it, read what you wrote yourself: your files in code/, and any changes.diff.")


def delete(name: SweepName, yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False) -> None:
    """Delete a sweep from the storage and from MLflow, after saying what goes with it."""
    state, sweep = read_state(name), sweep_folder(name)
    require_no_unseen_driver(state)
    from medsweep.tracking.refusals import reaching_mlflow
    from medsweep.tracking.removal import TrackedSweep
    from medsweep.tracking.tracker import open_client

    with holding_lease(sweep):
        with reaching_mlflow():
            tracked = TrackedSweep.find(open_client(), state)
        size = decimal(sum(sweep.sizes().values()))
        stored = f"{sweep} ({size}): the record, weights and scores of {len(state.trials):,} trials, and any model"
        say("\n  ".join([f"Deleting {name} removes, for good:", stored, *tracked.describe()]))
        if state.parent_run_id and state.parent_run_id not in {run.info.run_id for run in tracked.runs}:
            say(f"It was last synced to another tracker than {settings.tracking_uri()}. Its runs there stay.")
        for copy in tracked.copies:
            say(f"Your copy models:/{copy.name}/{copy.version} stays.")
        say("The shards stay, and so does the count of their test split's openings.")
        if not yes:
            say("Delete it? [y/N]")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise InputError("Nothing was deleted. To delete it without a question, add --yes.")
        with reaching_mlflow():
            tracked.delete()
        for part in sorted(sweep.names(), key=lambda part: part == "journal"):  # last, so that a stopped one can go on
            if part != LOCK_FILE:
                sweep.delete(part)
    sweep.delete("")
    say(f"Deleted {name}.")
