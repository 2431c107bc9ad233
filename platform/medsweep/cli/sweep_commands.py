import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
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
from medsweep.journal.segments import READS_AT_ONCE
from medsweep.journal.state import SweepState
from medsweep.journal.summary import Summary, summary_of
from medsweep.report.commands import leaderboard_link, leaderboard_page
from medsweep.report.rows import leaders_table, mean_and_spread, tally
from medsweep.storage.failures import withheld_errors
from medsweep.storage.layout import storage_root, sweep_folder
from medsweep_datasets.errors import InputError

_WATCH_SECONDS = 1

SweepName = Annotated[str, Argument(help="As `medsweep list` shows it.")]


def list_sweeps() -> None:
    """List the sweeps in the storage, oldest first, with the mean scores of their winners' seeds."""
    summaries = _summaries()
    rows = [["name", "state", "data", "trials", "objective", "validation", "test", "model", "created"]]
    for name, found in summaries.items():
        if found is None:
            rows.append([name, "unreadable"])
            continue
        state = found.ended or journals.liveness_of_unended(name, found.updated)[0]
        mark = "*" * found.has_outdated_scores
        scores = (mean_and_spread(seeds) + mark if seeds else "" for seeds in (found.validation, found.test))
        about = name, state, found.data_name, str(found.trials), found.objective
        rows.append([*about, *scores, found.model_uri or "", f"{datetime.fromtimestamp(found.created):%Y-%m-%d %H:%M}"])
    if not summaries:
        say(f"There are no sweeps in {storage_root()} yet.")
        return
    say_table(rows)
    if any(found and found.has_outdated_scores for found in summaries.values()):
        say("* by the rules of release 0.1.0, which could flatter it")


def _summaries() -> dict[str, Summary | None]:
    """Oldest first. One bad journal must not hide the rest, so it gives None, and `status` says why."""
    sweeps, found = storage_root() / "sweeps", dict[str, Summary | None]()

    def read(name: str) -> None:
        try:
            if summary := summary_of(sweeps / name):
                found[name] = summary
        except (InputError, SweepError):
            found[name] = None

    with ThreadPoolExecutor(READS_AT_ONCE) as readers:
        list(readers.map(read, sweeps.names()))
    return dict(sorted(found.items(), key=lambda item: (item[1].created if item[1] else 0, item[0])))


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
    if state.hardware:
        say(f"Trained on {'; '.join(state.hardware)}")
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
    owners |= {error: ["The sweep"] for error in of_the_sweep if error and "--errors` shows" not in error}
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


def ui(
    name: Annotated[str | None, Argument(help="The sweep whose leaderboard to open. By default, the newest.")] = None,
    port: Annotated[int, Option(min=1, max=65535)] = settings.UI_PORT,
) -> None:
    """Serve MLflow's pages for your sweeps, to you alone."""
    name = name or next((newest for newest, readable in reversed(_summaries().items()) if readable), None)
    state = journals.read_state(name) if name else None
    from medsweep.tracking.ui import experiment_with_view, serve

    experiment = experiment_with_view(state) if state else None
    if settings.has_server():
        link = leaderboard_link(state, experiment) if state and experiment else settings.tracking_uri()
        say(f"Your MLflow server has its own pages: {link}")
        return
    with suppress(KeyboardInterrupt):
        serve(port, leaderboard_page(state, experiment) if state and experiment else "#/experiments")
