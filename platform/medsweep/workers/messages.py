"""What passes between the driver and a worker."""

from dataclasses import dataclass, field

from medsweep.activity import Kind
from medsweep.journal.facts import Reported
from medsweep.journal.state import TrialRecord
from medsweep.space.configs import Values

MOST_LOSS_POINTS = 200
ADVANCE_SECONDS = 1.0
_QUIET_RESULTS_A_SECOND = 64


def advance_seconds(workers: int) -> float:
    """How long a worker trains before it answers with no report. With many it is longer, to spare the driver."""
    return max(ADVANCE_SECONDS, workers / _QUIET_RESULTS_A_SECOND)


def log_interval(rungs: list[int]) -> int:
    return max(1, rungs[0] // 8, rungs[-1] // MOST_LOSS_POINTS)


@dataclass(frozen=True)
class TrialSpec:
    """A trial as the driver hands it to a worker."""

    trial: str
    config: Values
    seed: int
    checkpoint: int  # the step to resume from, or 0
    stops: list[int]  # the steps at which to score and report
    log_every: int
    fold: tuple[int, ...] | None = None  # its number, and the count of folds
    lag: int = 0  # how far past its checkpoint it was when its driver stopped

    @classmethod
    def of(cls, trial: TrialRecord, rungs: list[int], lag: int = 0) -> "TrialSpec":
        drawn = trial.drawn
        stops = rungs if drawn.candidate is None else rungs[-1:]  # nothing prunes a confirming trial
        fold = tuple(drawn.fold) if drawn.fold else None
        return cls(drawn.trial, drawn.config, drawn.seed, trial.checkpoint, stops, log_interval(rungs), fold, lag)


@dataclass(frozen=True)
class StepResult:
    """What a worker answers after a stretch of training."""

    reports: list[Reported]  # in trial order, never by score: ASHA's verdicts depend on the order
    steps: dict[str, int]  # of the trials that are still on the worker
    trial_steps: int  # trained in this stretch
    suspects: list[list[str]]  # the members of each pack that raised, which have left the worker
    usage: dict[str, float] = field(default_factory=dict)  # of its device during this stretch
    declined: list[str] = field(default_factory=list)  # those that did not fit in its memory, in the order given
    capacity: int | None = None  # how many trials it can hold, going by those that it has; None if it cannot tell
    longest: dict[Kind, float] = field(default_factory=dict)  # the seconds of its slowest start, step and score so far
