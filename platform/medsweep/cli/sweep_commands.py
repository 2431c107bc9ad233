import json
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option

from medsweep import settings
from medsweep.console import say, say_table
from medsweep.driver.live import LiveView
from medsweep.driver.summary import print_outcome, registration
from medsweep.errors import SweepError
from medsweep.journal import status as journals
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState
from medsweep.report.rows import leaders_table, tally
from medsweep.storage.failures import withheld_errors
from medsweep.storage.layout import storage_root, sweep_folder
from medsweep_datasets.errors import InputError

_WATCH_SECONDS = 1

SweepName = Annotated[str, Argument(help="As `medsweep list` shows it.")]


def list_sweeps() -> None:
    """List the sweeps in the storage, oldest first."""
    rows = []
    for name in journals.sweep_names():
        try:
            state = journals.read_state(name)
        except (InputError, SweepError):  # `status` says why; one bad journal must not hide the rest
            rows.append([name, "unreadable", "", "", "", ""])
            continue
        score = state.model_score("validation")
        progress = journals.liveness(state)[0], str(len(state.search_trials))
        outcome = "" if score is None else f"{state.objective} {score:.3f}", state.model_uri or ""
        rows.append([name, *progress, *outcome, f"{datetime.fromtimestamp(state.created.time):%Y-%m-%d %H:%M:%S}"])
    rows.sort(key=lambda row: row[-1])
    if rows:
        say_table([["name", "state", "trials", "validation", "model", "created"], *rows])
    else:
        say(f"There are no sweeps in {storage_root()} yet.")


def status(
    name: SweepName,
    as_json: Annotated[bool, Option("--json", help="Every trial, for programs.")] = False,
    watch: Annotated[bool, Option("--watch", help="Follow it for as long as it runs.")] = False,
    errors: Annotated[bool, Option("--errors", help="Each error's whole text, which may quote patients.")] = False,
) -> None:
    """Show a sweep's state, leaders and results."""
    states = journals.follow(name)
    state = next(states)
    if watch:
        _watch(states, silent=as_json)
    if as_json:
        print(json.dumps(journals.status(state), indent=1))
        return
    if errors:
        _print_errors(state)
        return
    liveness, progress = journals.liveness(state)
    say(f"{name} is {liveness}: {tally(state.search_trials)}")
    if "line" in progress:
        say(progress["line"])
    if Ranking(state).leaders():
        say_table(leaders_table(state))
    if "validation" in state.results:
        print_outcome(state, sweep_folder(name))
    if state.ended and state.ended.error:
        say(state.ended.error)
    if liveness == "interrupted" and state.started:
        say(f"Resume it with:\n  {state.started.command}")


def _print_errors(state: SweepState) -> None:
    owners: dict[str, list[str]] = {}
    for trial in state.trials.values():
        if trial.error:
            owners.setdefault(trial.error, []).append(trial.id)
    of_the_sweep = [*withheld_errors(sweep_folder(state.created.name)), state.ended.error if state.ended else None]
    owners |= {error: ["The sweep"] for error in of_the_sweep if error}
    for error, names in owners.items():
        say(f"{', '.join(names)}:\n{error.strip()}\n")
    if not owners:
        say(f"{state.created.name} has no errors.")


def _watch(states: Iterator[SweepState], silent: bool) -> None:
    with LiveView() as view:
        for state in states:
            liveness, progress = journals.liveness(state)
            if liveness != "running":
                next(states)  # the driver may have ended between the two looks
                return
            if not silent and view.is_due():
                view.show(progress.get("line", "Starting"), state)
            time.sleep(_WATCH_SECONDS)


def report(
    name: SweepName,
    out: Annotated[Path | None, Option(help="The folder to write to.", show_default="NAME-report")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that this report did not write.")] = False,
) -> None:
    """Write a sweep's report as one HTML file, with its tables and figures for a paper. It may still be running."""
    state, out = journals.read_state(name), out or Path(f"{name}-report")

    from medsweep.pages.files import write_page
    from medsweep.report.build import report_page
    from medsweep.tracking.artifacts import attach_report

    files = write_page(report_page(state), out, overwrite)
    say(f"Wrote {files[0]}, with tables/ and figures/ beside it.")
    say(attach_report(state, out, files))


def sync(
    name: Annotated[str | None, Argument(help="As `medsweep list` shows it.")] = None,
    every: Annotated[bool, Option("--all", help="Every sweep, keeping the numbers of their model versions.")] = False,
) -> None:
    """Copy a sweep's runs and model to MLflow: after an outage, or to another MLFLOW_TRACKING_URI."""
    if every == (name is not None):
        raise InputError("Give either a sweep's name or --all.")
    from medsweep.tracking.catch_up import sync, sync_all

    for state in sync_all() if name is None else [sync(name)]:
        say(f"{settings.tracking_uri()} has {state.created.name} and its {len(state.trials)} trials.")
        if state.registered:
            say(registration(state))


def clean(name: SweepName) -> None:
    """Free a sweep's checkpoints. Its record, scores and model stay."""
    from medsweep.journal import retention

    freed, kept = retention.clean(name)
    say(f"Freed {decimal(freed)}.")
    if kept:
        say(f"Kept the weights of {', '.join(kept)}, which the sweep still needs.")


def ui(port: Annotated[int, Option(min=1, max=65535)] = 5000) -> None:
    """Serve MLflow's pages for your sweeps, to you alone."""
    if settings.has_server():
        say(f"Your MLflow server has its own pages: {settings.tracking_uri()}")
        return
    from medsweep.tracking.ui import serve

    with suppress(KeyboardInterrupt):
        serve(port)
