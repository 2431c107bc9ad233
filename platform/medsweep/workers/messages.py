"""What passes between the driver and a worker."""

from dataclasses import dataclass

from medsweep.journal.facts import Reported
from medsweep.journal.state import TrialRecord
from medsweep.search.configs import Values

MOST_LOSS_POINTS = 200
TURN_SECONDS = 1.0
_QUIET_TURNS_A_SECOND = 64


def turn_seconds(workers: int) -> float:
    """A turn with no report only shows progress, so a large crew takes longer ones and the driver stays free."""
    return max(TURN_SECONDS, workers / _QUIET_TURNS_A_SECOND)


def log_interval(rungs: list[int]) -> int:
    return max(1, rungs[0] // 8, rungs[-1] // MOST_LOSS_POINTS)


@dataclass(frozen=True)
class Assignment:
    trial: str
    config: Values
    seed: int
    checkpoint: int  # the step to resume from, or 0
    stops: list[int]  # the steps at which to score and report
    log_every: int

    @classmethod
    def of(cls, trial: TrialRecord, rungs: list[int]) -> "Assignment":
        drawn = trial.drawn
        stops = rungs if drawn.candidate is None else rungs[-1:]  # nothing prunes a confirming trial
        return cls(drawn.trial, drawn.config, drawn.seed, trial.checkpoint, stops, log_interval(rungs))


@dataclass(frozen=True)
class Turn:
    reports: list[Reported]  # in trial order, never by score: ASHA's verdicts depend on the order
    steps: dict[str, int]  # of the trials that are still on the worker
    trial_steps: int  # trained in this turn
    suspects: list[list[str]]  # the members of each pack that raised, which have left the worker
