"""The driver: checks a sweep, takes charge of it and runs its stages.

MLflow takes seconds to import and to open, so that is left until the workers are starting too.
"""

import contextlib
import shlex
import sys
import time
from typing import TYPE_CHECKING

from medsweep import settings
from medsweep.display import summary
from medsweep.display.console import say
from medsweep.identity.provenance import provenance
from medsweep.identity.sweep_identity import identify, source_to_accept, why_new
from medsweep.journal.facts import Created, Started
from medsweep.journal.segments import segment_count
from medsweep.journal.state import SweepState
from medsweep.journal.writer import Journal
from medsweep.lease.holding import holding_lease
from medsweep.plan import Plan
from medsweep.redaction import redacted
from medsweep.stages.check import check
from medsweep.storage.layout import sweep_folder
from medsweep.storage.manifests import save_manifest
from medsweep.workers.crew import Crew
from medsweep_datasets import InputError

if TYPE_CHECKING:
    from medsweep.tracking.tracker import Tracker


def run_sweep(plan: Plan) -> None:
    state = drive(plan)
    summary.print_outcome(state, sweep_folder(state.created.name))


def drive(plan: Plan, with_heading: bool = True) -> SweepState:
    with plan.data.held():
        return _drive(plan, with_heading)


def _drive(plan: Plan, with_heading: bool) -> SweepState:
    began = time.monotonic()
    check(plan)
    created = identify(plan)
    sweep = sweep_folder(created.name).patient()
    tracker = _open_tracker(plan) if settings.chosen_tracker() else None  # a wrong login must not wait for Ray
    with holding_lease(sweep) as progress, contextlib.closing(Crew(plan, sweep)) as crew:
        is_new = not segment_count(sweep)
        if is_new:
            crew.connect()  # before the journal, so that a cluster which cannot hold a trial leaves no sweep behind
            crew.sweep_id = created.id
            crew.hire_ahead()
        tracker = tracker or _open_tracker(plan)
        from medsweep.stages.course import run_stages

        if is_new and with_heading and (reason := why_new(created)):
            say(reason)
        save_manifest(plan.data.manifest)
        with contextlib.closing(Journal(sweep, created)) as journal:
            crew.sweep_id = journal.state.created.id
            started = _started(plan, journal.state, created)
            if with_heading:
                summary.print_heading(plan, journal.state, sweep, is_new)
            run_stages(plan, sweep, journal, crew, tracker, started, progress, began)
    return journal.state


def command_line() -> str:
    return redacted(shlex.join(["python", *sys.argv]))


def _open_tracker(plan: Plan) -> "Tracker":
    from medsweep.tracking.tracker import Tracker

    return Tracker(plan.model_name)


def _started(plan: Plan, state: SweepState, created: Created) -> Started:
    if plan.given_model_name and plan.model_name != state.created.model_name:
        raise InputError(
            f"The sweep {state.created.name} registers its model as {state.created.model_name}. "
            "Drop --model-name to resume it, or add --name NEW for a new sweep."
        )
    origin = provenance(created.identity["source"], created.identity["data"])
    if state.created.predecessor:  # whose code trained the inherited weights
        origin["predecessor"] = state.created.predecessor
    return Started(
        trials=plan.budget.trials,
        seeds=plan.budget.seeds,
        command=command_line(),
        provenance=origin,
        accepted_source=source_to_accept(state, created.identity, plan.resume_anyway),
        exact_rows=plan.budget.exact_rows,
    )
