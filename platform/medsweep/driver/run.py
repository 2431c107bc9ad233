"""The driver: checks a sweep, takes charge of it and runs its stages.

MLflow takes seconds to import and to open, so that is left until the workers are starting too.
"""

import contextlib
import time
from typing import TYPE_CHECKING

from medsweep import settings
from medsweep.console import outlive_the_reader, say
from medsweep.data.origin import Origin, save_origin
from medsweep.data.resolve import origin_of_data
from medsweep.driver import summary
from medsweep.driver.deadline import Deadline
from medsweep.driver.dry_run import dry_run
from medsweep.driver.pace import Pace
from medsweep.driver.pool import Pool
from medsweep.driver.rerun import rerun_trial
from medsweep.driver.stages.check import check
from medsweep.driver.stages.preflight import require_metrics
from medsweep.garbage import without_collections
from medsweep.journal.facts import Created, Started
from medsweep.journal.lease import holding_lease
from medsweep.journal.segments import segment_count
from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state
from medsweep.journal.writer import Journal
from medsweep.plan.identity import identify, source_to_accept
from medsweep.plan.plan import Plan
from medsweep.plan.provenance import provenance, user
from medsweep.plan.recorded import as_recorded, why_new
from medsweep.plan.snapshot import save_snapshot
from medsweep.plan.warm_start import lessons_to_learn
from medsweep.storage.folder import Folder
from medsweep.storage.layout import sweep_folder
from medsweep.storage.manifests import save_manifest
from medsweep.workers.backend import Backend
from medsweep.workers.in_process import InProcessBackend
from medsweep.workers.manager import WorkerManager
from medsweep.workers.ray.backend import RayBackend
from medsweep.workers.stalls import Stall
from medsweep_datasets import InputError

if TYPE_CHECKING:
    from medsweep.tracking.tracker import Tracker


def carry_out(plan: Plan) -> SweepState | None:
    """Do what the plan's options ask for. A dry run and a single trial store nothing, and give None."""
    if plan.options.dry_run:
        dry_run(plan)
    elif plan.options.trial is not None:
        with plan.data.held():
            rerun_trial(plan, plan.options.trial)
    else:
        state = drive(plan)
        summary.print_outcome(state, sweep_folder(state.created.name))
        return state
    return None


def drive(plan: Plan, cell: Created | None = None) -> SweepState:
    """Run or resume the plan's sweep to its end. A comparison's `cell` is already identified, and gets no heading."""
    began = time.monotonic()
    outlive_the_reader()
    with plan.data.held():
        check(plan)
        plan = plan if cell else as_recorded(plan)
        return _drive(plan, cell or identify(plan), began, with_heading=cell is None)


def _drive(plan: Plan, created: Created, began: float, with_heading: bool) -> SweepState:
    backend: Backend = InProcessBackend(plan) if plan.options.in_process else RayBackend(plan)
    sweep, request = sweep_folder(created.name).with_retries(), plan.data_request
    lessons = lessons_to_learn(plan, created)
    data_origin = origin_of_data(request, plan.data.manifest.digest, plan.invocation.folder) if request else {}
    tracker = _open_tracker(plan, sweep) if settings.chosen_tracker() else None  # a wrong login must not wait for Ray
    deadline = Deadline(plan, Pace(), began)
    with holding_lease(sweep) as progress, contextlib.closing(WorkerManager(plan, sweep, backend)) as workers:
        is_new = not segment_count(sweep)
        if is_new:
            backend.connect()  # before the journal, so that a cluster which cannot hold a trial leaves no sweep behind
            workers.sweep_id = created.id
            if not (backend.is_shared or plan.workers) and sweep.exists():  # workers look for that folder
                workers.resize(plan.budget.trials)  # so that they import while the driver does
        tracker = tracker or _open_tracker(plan, sweep)
        from medsweep.driver.pipeline import run_stages

        if is_new and plan.bounds:
            sweep.write(".checked", b"")  # so that the workers find the folder
            with contextlib.suppress(Stall):  # its trials will fail, each with the stack
                Pool(plan, workers, lambda: None, deadline.end).run(require_metrics, plan.sample_config(0), plan.bounds)
        for line in why_new(created, plan.invocation.command) if is_new and with_heading else ():
            say(line)
        save_manifest(plan.data.manifest)
        with contextlib.closing(Journal(sweep, created)) as journal:
            workers.sweep_id = journal.state.created.id
            started = _started(plan, sweep, journal.state, created, data_origin)
            if not journal.state.lessons:
                journal.append(*lessons)
            if with_heading:
                summary.print_heading(plan, journal.state, sweep, is_new)
            run_stages(plan, sweep, journal, workers, tracker, started, progress, deadline)
    return journal.state


def _open_tracker(plan: Plan, sweep: Folder) -> "Tracker":
    state = read_state(sweep.name) if segment_count(sweep) else None
    with without_collections():
        from medsweep.tracking.access import checked_tracker

        return checked_tracker(
            state.created.model_name if state else plan.model_name, bool(plan.recipe.inference), state
        )


def _started(plan: Plan, sweep: Folder, state: SweepState, created: Created, data_origin: Origin) -> Started:
    if plan.options.model_name and plan.model_name != state.created.model_name:
        raise InputError(
            f"The sweep {state.created.name} registers its model as {state.created.model_name}. "
            "Drop --model-name to resume it, or add --name NEW for a new sweep."
        )
    origin = provenance(created.identity["source"], created.identity["data"], plan.invocation.folder)
    if state.created.predecessor and not state.created.is_continuation:  # whose code trained the inherited weights
        origin["predecessor"] = state.created.predecessor
    accepted_source = source_to_accept(state, created.identity, plan.options.resume_anyway)
    script = plan.invocation.script
    if data_origin:
        save_origin(plan.data.manifest.digest, data_origin)
    return Started(
        trials=plan.budget.trials,
        seeds=plan.budget.seeds,
        command=plan.invocation.command,
        provenance=origin,
        accepted_source=accepted_source,
        exact_rows=plan.budget.exact_rows,
        user=user(),
        script=script.name if script else None,
        snapshot=save_snapshot(sweep, plan.invocation),
        data_origin=data_origin,
        folds=plan.options.folds or 0,
    )
