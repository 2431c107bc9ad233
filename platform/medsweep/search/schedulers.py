"""Which trials go on at a rung: ASHA (Li et al., 2020) in three forms."""

import math
from bisect import bisect_left, insort
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Literal, Protocol

from medsweep.space.budget import REDUCTION_FACTOR

SCHEDULERS = ("delayed", "promotion", "stopping")
SPARE_PAUSED = 8  # at each rung, beside one for each finalist
_DELAYED_SHARE = 0.4  # with exactly a third, the first trial to finish comes much later

Verdict = Literal["running", "paused", "pruned"]
_Entry = tuple[float, int, str]  # minus the merit, the order of arrival and the trial, so that the best sorts first


class Scheduler(Protocol):
    """It learns only through the `on_` methods, so a journal's verdicts can be replayed to it."""

    def judge(self, trial: str, step: int, merit: float) -> Verdict:
        """Of a trial at any rung but the last."""

    def on_verdict(self, trial: str, step: int, merit: float, verdict: Verdict) -> None: ...

    def on_release(self, trial: str, is_promoted: bool) -> None:
        """A paused trial goes on, or is pruned."""

    def on_failure(self, trial: str) -> None: ...

    def promotion(self, closed_through: int) -> str | None:
        """A paused trial that should go on. No more trials will reach the rungs up to the step `closed_through`."""

    def surplus(self) -> list[str]:
        """Paused trials whose checkpoints are not worth keeping."""


class StoppingASHA:
    """Ray Tune's: a trial goes on at once if it is among its rung's best third so far, and is otherwise pruned."""

    def __init__(self, rungs: Sequence[int]) -> None:
        from ray.tune.schedulers import ASHAScheduler

        # A sweep that was continued has uneven rungs, and Tune's are even.
        self._times = {rung: REDUCTION_FACTOR**number for number, rung in enumerate(rungs)}
        self._asha = ASHAScheduler(
            metric="merit", mode="max", max_t=self._times[rungs[-1]], reduction_factor=REDUCTION_FACTOR
        )
        self._recorded = dict(self._asha._brackets[0]._rungs)

    def judge(self, trial: str, step: int, merit: float) -> Verdict:
        no_controller: Any = None  # ASHA does not use it
        named: Any = SimpleNamespace(trial_id=trial)
        self._asha.on_trial_add(no_controller, named)
        action = self._asha.on_trial_result(
            no_controller, named, {"merit": merit, "training_iteration": self._times[step]}
        )
        return "pruned" if action == self._asha.STOP else "running"

    def on_verdict(self, trial: str, step: int, merit: float, verdict: Verdict) -> None:
        """Tune's own way to record a result takes a percentile, which would make resuming quadratic."""
        self._recorded[self._times[step]][trial] = merit

    def on_release(self, trial: str, is_promoted: bool) -> None:
        """It pauses none."""

    def on_failure(self, trial: str) -> None:
        """Its scores stay in the cutoffs, as they do under Tune."""

    def promotion(self, closed_through: int) -> str | None:
        return None

    def surplus(self) -> list[str]:
        return []


@dataclass
class _Rung:
    entries: dict[str, _Entry] = field(default_factory=dict)
    ranked: list[_Entry] = field(default_factory=list)
    paused: list[_Entry] = field(default_factory=list)
    promoted: set[str] = field(default_factory=set)


class PromotingASHA:
    """The paper's: every trial pauses at a rung, and goes on if it is ever among that rung's best third.

    `is_delayed` also holds the promotions to two fifths of a rung's trials, after Hyper-Tune (Li et al., 2022), so
    that a search whose trials keep getting better does not train them all. In the end, the best `finalists` pass
    each rung.
    """

    def __init__(self, rungs: Sequence[int], finalists: int, is_delayed: bool) -> None:
        self._rungs = {step: _Rung() for step in rungs[:-1]}
        self._finalists, self._is_delayed = finalists, is_delayed
        self._paused_at: dict[str, _Rung] = {}
        self._arrivals = 0

    def judge(self, trial: str, step: int, merit: float) -> Verdict:
        return "paused"

    def on_verdict(self, trial: str, step: int, merit: float, verdict: Verdict) -> None:
        rung, self._arrivals = self._rungs[step], self._arrivals + 1
        rung.entries[trial] = entry = (-merit, self._arrivals, trial)
        insort(rung.ranked, entry)
        if verdict == "running":
            rung.promoted.add(trial)
        elif verdict == "paused":
            insort(rung.paused, entry)
            self._paused_at[trial] = rung

    def on_release(self, trial: str, is_promoted: bool) -> None:
        if rung := self._paused_at.pop(trial, None):
            rung.paused.remove(rung.entries[trial])
            if is_promoted:
                rung.promoted.add(trial)

    def on_failure(self, trial: str) -> None:
        """Its places go to others."""
        for rung in self._rungs.values():
            if entry := rung.entries.pop(trial, None):
                del rung.ranked[bisect_left(rung.ranked, entry)]
                rung.promoted.discard(trial)

    def promotion(self, closed_through: int) -> str | None:
        for step, rung in self._rungs.items():  # the lowest first, since its promotions reopen the next
            if rung.paused:
                place, is_closed = bisect_left(rung.ranked, rung.paused[0]), step <= closed_through
                third = (math.ceil if is_closed else math.floor)(len(rung.ranked) / REDUCTION_FACTOR)
                has_room = not self._is_delayed or len(rung.promoted) < _DELAYED_SHARE * len(rung.ranked)
                if (place < third and has_room) or (is_closed and place < self._finalists):
                    return rung.paused[0][2]
        return None

    def surplus(self) -> list[str]:
        return [trial for rung in self._rungs.values() for *_, trial in rung.paused[self._finalists + SPARE_PAUSED :]]


def new_scheduler(name: str, rungs: Sequence[int], finalists: int) -> Scheduler:
    return StoppingASHA(rungs) if name == "stopping" else PromotingASHA(rungs, finalists, name == "delayed")
