import contextlib
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher
from ray.tune.utils import flatten_dict

from medsweep.errors import NoWinner
from medsweep.journal.facts import Drawn, OutOfTime, Reported, Retried, WeightsLost
from medsweep.journal.state import TrialRecord
from medsweep.journal.writer import Journal
from medsweep.plan.plan import Plan
from medsweep.redaction import redacted
from medsweep.space.budget import REDUCTION_FACTOR
from medsweep.space.configs import Values, config_values, make_config
from medsweep.space.searchers import new_searcher
from medsweep.space.seeds import search_seed
from medsweep.space.space import describe
from medsweep.storage.failures import for_log
from medsweep_datasets import InputError

# The scheduler's hooks take Tune's controller, and ASHA's do not use it.
_NO_CONTROLLER: Any = None
_FAILURES_TO_STOP = 8


class Coordinator:
    """Draws trials from Tune's searcher, queues them, and journals each report with ASHA's verdict on it."""

    def __init__(self, plan: Plan, journal: Journal, has_room_for: Callable[[int], bool] = lambda steps: True) -> None:
        """`has_room_for` says whether there is time for a search trial to take so many more steps."""
        self._plan, self._journal, self._has_room_for = plan, journal, has_room_for
        self._searcher = new_searcher(plan.search, plan.space, plan.objective, plan.seed)
        self._asha = ASHAScheduler(
            metric=plan.objective.name,
            mode=plan.objective.direction,
            max_t=plan.budget.steps,
            grace_period=plan.budget.rungs[0],
            reduction_factor=REDUCTION_FACTOR,
        )
        self._unknown_to_searcher: dict[str, Values] = {}
        self._ended_for_searcher: set[str] = set()  # a retried trial ends twice, and a searcher takes one end
        self._completed: set[str] = set()  # one that trains again for its weights is not judged again
        self._failures = 0
        self._any_trained = any(r.state != "failed" for trial in journal.state.trials.values() for r in trial.reports)
        self._replay()
        for trial in journal.state.trials.values():
            if (plan.options.retry_failed or trial.is_retraining) and trial.state == "failed":
                journal.append(Retried(trial.id))
        self._drawn = len(journal.state.search_trials)
        ran_out = journal.state.out_of_time
        has_had_its_time = ran_out and plan.time_limit and plan.time_limit <= ran_out.limit
        self._target = self._drawn if has_had_its_time else plan.budget.trials
        self._waiting = deque(trial.id for trial in journal.state.trials.values() if trial.state == "running")

    @property
    def queued(self) -> int:
        return len(self._waiting) + max(0, self._target - self._drawn)

    def take(self) -> TrialRecord | None:
        """The next trial for a worker, or None if there is none for now."""
        if not self._waiting and self._drawn < self._target and not self._is_in_doubt:
            if self._has_room_for(self._plan.budget.steps):
                self._draw()
            else:
                self._run_out_of_time()
        return self._journal.state.trials[self._waiting.popleft()] if self._waiting else None

    def add(self, drawn: Drawn) -> None:
        self._journal.append(drawn)
        self._waiting.append(drawn.trial)

    def retrain(self, trial: str) -> None:
        self._journal.append(WeightsLost(trial))
        self._waiting.append(trial)

    def put_back(self, trial: str) -> None:
        self._waiting.appendleft(trial)

    def judge(self, report: Reported) -> Reported:
        """Record a worker's report with ASHA's verdict on it."""
        if self._is_judged(report.trial):
            if self._asha_stops(report):
                report = replace(report, state="pruned")
            elif self._would_overrun(report):
                self._run_out_of_time()
                report = replace(report, state="pruned")
            self._tell_searcher(report)
        self._journal.append(replace(report, error=report.error and redacted(report.error)))
        self._failures += report.state == "failed"
        self._any_trained |= report.state != "failed"
        if self._is_in_doubt and all(trial.state == "failed" for trial in self._journal.state.trials.values()):
            raise NoWinner(
                f"The first {self._failures} trials all failed, so the sweep stops. Fix this, and run it again "
                f"with --retry-failed:\n{for_log(report.error, self._journal.state.created.name)}"
            )
        return report

    def fail(self, trial: str, error: str) -> None:
        self.judge(Reported(trial, self._journal.state.trials[trial].step, "failed", error=error))

    @property
    def _is_in_doubt(self) -> bool:
        """Failures report at once and working trials only at a rung, so draw no more until the rest have reported."""
        return self._failures >= _FAILURES_TO_STOP and not self._any_trained

    def _is_judged(self, trial: str) -> bool:
        return self._journal.state.trials[trial].drawn.candidate is None and trial not in self._completed

    def _would_overrun(self, report: Reported) -> bool:
        """With no confirmation, the winner must be a search trial that ran to its end, so none is stopped."""
        budget = self._plan.budget
        if not (budget.seeds and report.metrics and report.state == "running"):
            return False
        return not self._has_room_for(next(rung for rung in budget.rungs if rung > report.step) - report.step)

    def _run_out_of_time(self) -> None:
        assert self._plan.time_limit
        self._target, ran_out = self._drawn, self._journal.state.out_of_time
        if not ran_out or ran_out.limit < self._plan.time_limit:
            self._journal.append(OutOfTime(self._plan.time_limit))

    def _draw(self) -> None:
        plan, trial = self._plan, f"t{self._drawn:04d}"
        draw = self._searcher.suggest(trial)
        if draw == Searcher.FINISHED:
            self._target = self._drawn
        elif draw is not None:
            draw = describe(draw)
            values = describe(plan.space.values(draw))
            # A corner of the space that is not valid fails as a trial, with the reason, and the sweep goes on.
            with contextlib.suppress(InputError):
                values = config_values(make_config(plan.recipe.config, values))
            self._asha.on_trial_add(_NO_CONTROLLER, _tune_trial(trial))
            self.add(Drawn(trial, values, search_seed(plan.seed, self._drawn), draw=draw))
            self._drawn += 1

    def _replay(self) -> None:
        """The journal's verdicts stand. This only brings the scheduler and the searcher to where they were."""
        for fact in self._journal.history:
            if isinstance(fact, Drawn) and fact.draw is not None:
                self._asha.on_trial_add(_NO_CONTROLLER, _tune_trial(fact.trial))
                self._replay_draw(fact.trial, fact.draw)
            elif isinstance(fact, Reported) and self._is_judged(fact.trial):
                report = _by_current_rules(fact, self._journal.state.trials[fact.trial])
                self._asha_stops(report)
                self._tell_searcher(report)

    def _replay_draw(self, trial: str, recorded: Values) -> None:
        suggested = self._searcher.suggest(trial)
        if describe(suggested) != recorded:  # an unseeded searcher: it learns the recorded point at its end
            self._unknown_to_searcher[trial] = recorded
            if isinstance(suggested, dict):
                self._searcher.on_trial_complete(trial, error=True)

    def _asha_stops(self, report: Reported) -> bool:
        if not report.metrics or report.state not in ("running", "pruned"):
            return False
        result = {**report.metrics, "training_iteration": report.step}
        return self._asha.on_trial_result(_NO_CONTROLLER, _tune_trial(report.trial), result) == ASHAScheduler.STOP

    def _tell_searcher(self, report: Reported) -> None:
        if report.state == "completed":
            self._completed.add(report.trial)
        if report.state == "running" or report.trial in self._ended_for_searcher:
            return
        self._ended_for_searcher.add(report.trial)
        # A pruned trial's score is from an earlier rung than a completed one's, so it ends with no result.
        result = report.metrics if report.state == "completed" and report.metrics else None
        error = report.state in ("diverged", "failed")
        if (draw := self._unknown_to_searcher.pop(report.trial, None)) is None:
            self._searcher.on_trial_complete(report.trial, result, error)
            return
        value: Any = result and result[self._plan.objective.name]
        with contextlib.suppress(NotImplementedError):
            self._searcher.add_evaluated_point(flatten_dict(draw), value, error, pruned=not (result or error))


def _by_current_rules(report: Reported, trial: TrialRecord) -> Reported:
    """A score by an earlier release's rules teaches nothing. A completed trial's new one takes its place."""
    if report.metrics and report not in trial.reports[: trial.outdated_reports]:
        return report
    is_rescored = report.state == trial.state == "completed"
    return replace(report, metrics=trial.reports[-1].metrics if is_rescored else {})


def _tune_trial(trial: str) -> Any:
    return SimpleNamespace(trial_id=trial)
