"""The driver: takes a sweep through its stages, from wherever its journal stands."""

import contextlib
import shlex
import sys
from collections.abc import Iterator, Sequence

from medsweep import settings
from medsweep.display import summary
from medsweep.display.console import say
from medsweep.display.progress import Progress
from medsweep.errors import SweepError
from medsweep.identity.provenance import provenance
from medsweep.identity.sweep_identity import identify, source_to_accept, why_new
from medsweep.journal.facts import Created, Ended, Fact, Reported, Started
from medsweep.journal.lease import holding_lease
from medsweep.journal.segments import segment_count
from medsweep.journal.state import SweepState
from medsweep.journal.writer import Journal
from medsweep.plan import Plan
from medsweep.search.coordinator import Coordinator
from medsweep.stages.check import check
from medsweep.stages.confirm import choose_winner, missing_confirmations
from medsweep.stages.evaluate import evaluate
from medsweep.stages.register import register
from medsweep.storage.folder import Folder
from medsweep.storage.layout import sweep_folder
from medsweep.storage.tensors import drop_spent_checkpoints
from medsweep.tracking.examples import log_patient_scores, log_pictures
from medsweep.tracking.mirror import Mirror
from medsweep.tracking.tracker import Tracker
from medsweep.workers.pool import Pool

_MLFLOW_SECONDS_ON_INTERRUPT = 3


def run_sweep(plan: Plan) -> None:
    check(plan)
    created = identify(plan)
    sweep = sweep_folder(created.name)
    tracker = Tracker(plan.model_name)
    with holding_lease(sweep), contextlib.closing(Pool(plan, sweep)) as pool:
        is_new = not segment_count(sweep)
        if is_new:
            pool.start()  # the last check, so that a cluster which cannot hold a trial leaves no sweep behind
            if reason := why_new(created):
                say(reason)
        with contextlib.closing(Journal(sweep, created)) as journal:
            started = _started(plan, journal.state, created)
            summary.print_heading(plan, journal.state, sweep, is_new)
            with _recorded(sweep, journal, tracker, started) as mirror:
                _run_stages(plan, sweep, journal, pool, mirror)
    summary.print_outcome(journal.state, sweep)


def _run_stages(plan: Plan, sweep: Folder, journal: Journal, pool: Pool, mirror: Mirror) -> None:
    state, coordinator = journal.state, Coordinator(plan, journal)

    def train(stage: str) -> None:
        if coordinator.queued:
            say(f"{stage} on {pool.start()}")
            with Progress(stage, plan, journal) as progress:
                pool.train(coordinator, progress.update)

    train("Searching")
    for drawn in list(missing_confirmations(plan, state)):
        coordinator.add(drawn)
    train("Confirming")
    chosen = choose_winner(state)
    if not state.chosen or (state.chosen.trials, state.chosen.model_trial) != (chosen.trials, chosen.model_trial):
        journal.append(chosen)

    evaluate("validation", journal, pool)
    if plan.test:
        if not state.registered:
            say(f"Testing the winner, {chosen.candidate}")
        evaluate("test", journal, pool)
        if plan.recipe.inference:
            register(sweep, journal, pool, mirror)
    if plan.log_examples:
        journal.wait_until_stored()
        with mirror.caught_up() as client:
            log_patient_scores(client, state, sweep)
            if plan.recipe.examples:
                log_pictures(client, state, pool)


def _started(plan: Plan, state: SweepState, created: Created) -> Started:
    return Started(
        trials=plan.budget.trials,
        seeds=plan.budget.seeds,
        command=settings.without_passwords(shlex.join(["python", *sys.argv])),
        provenance=provenance(created.identity["source"], created.identity["data"]),
        accepted_source=source_to_accept(state, created.identity, plan.resume_anyway),
    )


@contextlib.contextmanager
def _recorded(sweep: Folder, journal: Journal, tracker: Tracker, started: Started) -> Iterator[Mirror]:
    """However the stages end, the journal and then MLflow say so."""
    stored = SweepState(journal.earlier_facts)

    def drop_checkpoints(facts: Sequence[Fact]) -> None:
        for fact in facts:
            stored.apply(fact)
        drop_spent_checkpoints(sweep, (stored.trials[fact.trial] for fact in facts if isinstance(fact, Reported)))

    drop_spent_checkpoints(sweep, stored.trials.values())  # what a killed driver left
    mirror = Mirror(tracker, journal)
    journal.followers += [mirror.follow, drop_checkpoints]
    journal.append(started)

    def end(ended: Ended, patience: float | None = None) -> None:
        journal.append(ended)
        journal.wait_until_stored()
        mirror.close(patience)

    try:
        yield mirror
    except KeyboardInterrupt:
        end(Ended("interrupted"), _MLFLOW_SECONDS_ON_INTERRUPT)
        raise SweepError(f"Interrupted. To resume from the last checkpoints, run:\n  {started.command}") from None
    except Exception as error:
        end(Ended("failed", settings.without_passwords(str(error))))
        raise
    end(Ended("finished"))
