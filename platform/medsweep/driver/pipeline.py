"""The stages of a sweep in their order, each from wherever the journal stands."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

from mlflow import MlflowClient

from medsweep.console import say
from medsweep.driver.coordinator import Coordinator
from medsweep.driver.deadline import Deadline, require_time
from medsweep.driver.pace import Pace
from medsweep.driver.pool import Pool
from medsweep.driver.progress import ProgressDisplay
from medsweep.driver.reuse import StoredTrials
from medsweep.driver.stages.confirm import choose_winner, missing_confirmations, missing_folds
from medsweep.driver.stages.evaluate import evaluate
from medsweep.driver.stages.examples import log_patient_scores, log_pictures
from medsweep.driver.stages.export import exporting
from medsweep.driver.stages.figures import store_figures
from medsweep.driver.stages.inherit import inherit_trials
from medsweep.driver.stages.measure import measure_finalists
from medsweep.driver.stages.preflight import needs_preflight, preflight, preflight_configs
from medsweep.driver.stages.readout import fit_readout
from medsweep.driver.stages.rescore import rescore_trials
from medsweep.driver.stages.retrain import put_exported_scores_back, set_scores_aside, trials_to_retrain
from medsweep.driver.usage import UsageLog
from medsweep.errors import SweepError, TimeLimitReached
from medsweep.journal.facts import Ended, Fact, Pruned, Reported, Started
from medsweep.journal.lease import Progress
from medsweep.journal.retention import BestCompleted, drop_spent_checkpoints
from medsweep.journal.state import SweepState
from medsweep.journal.writer import Journal
from medsweep.plan.plan import Plan
from medsweep.redaction import redacted
from medsweep.storage.failures import for_log, text_withheld
from medsweep.storage.folder import Folder
from medsweep.tracking.catch_up import copy_figures, publish_report, register
from medsweep.tracking.sync import MlflowSync
from medsweep.tracking.tracker import Tracker
from medsweep.workers.manager import WorkerManager
from medsweep.workers.stalls import Stall

_MLFLOW_SECONDS_ON_INTERRUPT = 3


def run_stages(
    plan: Plan,
    sweep: Folder,
    journal: Journal,
    workers: WorkerManager,
    tracker: Tracker,
    started: Started,
    progress: Progress,
    deadline: Deadline,
) -> None:
    journal.state.shows_latest = True
    with _recorded(sweep, journal, tracker, started, plan.budget.finalists) as mlflow_sync:
        pool = Pool(plan, workers, journal.check_still_driving, deadline.end)
        if needs_preflight(plan.recipe) and not any(trial.reports for trial in journal.state.trials.values()):
            if plan.recipe.rehearse:
                say("Trying untrained networks: a step, a score and an export")
            try:
                for note in pool.run(preflight, *preflight_configs(plan)):
                    say(note)
            except Stall as stall:
                say(f"{stall}\nThe sweep goes on, and any trial that does the same fails.")
        inherit_trials(sweep, journal, plan.budget.finalists)
        rescore_trials(sweep, journal, pool)
        _train(plan, sweep, journal, pool, progress, deadline)
        _conclude(plan, sweep, journal, pool, mlflow_sync)
        try:
            _examine(plan, sweep, journal, pool, mlflow_sync, progress)
        except TimeLimitReached:
            say("--time-limit left no time for all figures and exact scores. The same command adds the rest.")


def _train(plan: Plan, sweep: Folder, journal: Journal, pool: Pool, progress: Progress, deadline: Deadline) -> None:
    state, usage = journal.state, UsageLog(journal, pool.workers)
    stored = None if plan.options.no_reuse else StoredTrials(sweep, state)
    coordinator = Coordinator(plan, journal, deadline.has_room_for, stored)

    def train(stage: str, pace: Pace, until: Callable[[], float] = lambda: math.inf) -> None:
        if coordinator.queued:
            say(f"{stage} on {pool.workers.backend.describe()}")
            with ProgressDisplay(stage, plan, state, pool.workers, pace, progress) as display:
                pool.train(coordinator, pace, [display.update, usage.add], until)
        for trial in state.trials.values():
            if trial.is_retraining:  # its failure must not cost its candidate the win
                raise SweepError(
                    f"{trial.id} failed as it trained again for its weights. Fix this, and run the same command:\n"
                    + for_log(trial.error, sweep.name)
                )
        put_exported_scores_back(sweep, state)

    def end_of_the_search() -> float:
        return deadline.end_of_the_search if plan.time_limit and coordinator.can_conclude else math.inf

    try:
        train("Searching", deadline.pace, end_of_the_search)
    except TimeLimitReached:
        require_time(deadline.end)
        coordinator.end_search()
    for stage, missing in (("Cross-validating", missing_folds), ("Confirming", missing_confirmations)):
        while drawn := missing(plan, state):  # if a seed of the folds' best fails, the next best gets its turn
            for one in drawn:
                coordinator.add(one)
            train(stage, Pace())
    _choose(journal)
    while lost := trials_to_retrain(plan, sweep, state):
        say(f"The weights of {', '.join(trial.id for trial in lost)} are needed and gone, so they train again.")
        for trial in lost:
            set_scores_aside(sweep, trial)
            coordinator.retrain(trial.id)
        train("Confirming" if state.confirmations else "Searching", Pace())
        _choose(journal)
    progress["line"] = "Scoring, testing and registering the winner"


def _choose(journal: Journal) -> None:
    state, chosen = journal.state, choose_winner(journal.state)
    if not state.chosen or (state.chosen.trials, state.chosen.model_trial) != (chosen.trials, chosen.model_trial):
        journal.append(chosen)


def _conclude(plan: Plan, sweep: Folder, journal: Journal, pool: Pool, mlflow_sync: MlflowSync) -> None:
    state = journal.state
    assert state.chosen
    fit_readout(plan, sweep, state, pool)
    with exporting(plan, sweep, journal, pool):
        evaluate("validation", journal, pool, is_last=not plan.test)
        if plan.test:
            if "test" not in state.results:
                say(f"Testing the winner, {state.chosen.candidate}")
            evaluate("test", journal, pool)
    if plan.test and plan.recipe.inference:
        register(sweep, journal, mlflow_sync)


def _examine(
    plan: Plan, sweep: Folder, journal: Journal, pool: Pool, mlflow_sync: MlflowSync, progress: Progress
) -> None:
    """After the registration, since exact scores may take hours and choose nothing."""
    state = journal.state
    if plan.recipe.figures:
        store_figures(plan, journal, pool)
        copy_figures(sweep, journal, mlflow_sync)

    def log_examples(client: MlflowClient) -> None:
        log_patient_scores(client, state, sweep)
        if plan.recipe.examples:
            log_pictures(client, state, sweep, pool)

    if plan.options.log_examples and not mlflow_sync.when_caught_up(log_examples):
        say("No examples were logged. Run the same command again once MLflow is back.")
    if plan.budget.exact_rows:
        if state.model_uri:
            say(f"{state.model_uri} is ready to use.")
        measure_finalists(plan, journal, pool, progress)
        copy_figures(sweep, journal, mlflow_sync)


@contextlib.contextmanager
def _recorded(
    sweep: Folder, journal: Journal, tracker: Tracker, started: Started, finalists: int
) -> Iterator[MlflowSync]:
    """However the stages end, the journal and then MLflow say so."""
    stored = SweepState(journal.earlier_facts)
    untidy = set(sweep.names("checkpoints")) & set(stored.trials)  # what a killed driver may have left
    best = BestCompleted(sweep, stored, finalists)

    def drop_checkpoints(facts: Sequence[Fact]) -> None:
        for fact in facts:
            stored.apply(fact)
        untidy.update(fact.trial for fact in facts if isinstance(fact, Reported | Pruned))
        changed = [stored.trials[trial] for trial in sorted(untidy)]
        drop_spent_checkpoints(sweep, changed)
        best.add(changed)
        untidy.clear()

    mlflow_sync = MlflowSync(tracker, journal)
    journal.followers.append(drop_checkpoints)
    journal.append(started)
    journal.wait_until_stored()  # from here on, an earlier driver's writes are refused

    def end(ended: Ended, patience: float | None = None) -> None:
        with mlflow_sync.mending_if_replaced():
            journal.append(ended)
            publish_report(sweep, journal, mlflow_sync)
            has_caught_up = mlflow_sync.close(patience)
        if not has_caught_up:
            say(f"MLflow is behind the journal. `medsweep sync {sweep.name}` brings it up to date.")

    try:
        with text_withheld(sweep):
            yield mlflow_sync
    except KeyboardInterrupt:
        end(Ended("interrupted"), _MLFLOW_SECONDS_ON_INTERRUPT)
        say(f"Interrupted. To resume from the last checkpoints, run:\n  {started.command}")
        raise
    except TimeLimitReached:
        end(Ended("interrupted"), _MLFLOW_SECONDS_ON_INTERRUPT)
        raise
    except Exception as error:
        end(Ended("failed", redacted(str(error))))
        raise
    end(Ended("finished"))
    mlflow_sync.raise_if_refused()
