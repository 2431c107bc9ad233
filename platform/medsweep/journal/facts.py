"""What the journal records. Their fields are stored, so a new one needs a default. `schema.py` has their op codes."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

SCORING_RULES = 2  # raised when scores or intervals stop being comparable with earlier ones

TrialState = Literal["running", "paused", "pruned", "completed", "diverged", "failed"]

PAPER = "paper"
GIVEN = "given"  # the one candidate of a sweep that draws no trial


def finite_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    """Those that a fact can hold: JSON has no NaN."""
    return {name: float(value) for name, value in metrics.items() if math.isfinite(value)}


@dataclass(frozen=True)
class Fact:
    time: float = field(default_factory=time.time, kw_only=True)


@dataclass(frozen=True)
class Created(Fact):
    id: str  # unique, where a name may be used again in another storage
    name: str
    script: str
    identity: dict[str, Any]
    direction: Literal["max", "min"]
    swept: list[str]
    data_name: str
    model_name: str
    compared_at: dict[str, Any] = field(default_factory=dict)  # the settings at which its scores compare with others'
    scoring_rules: int = SCORING_RULES
    predecessor: str | None = None  # whose trials this one inherits: one of earlier scoring rules, or a shorter one
    is_continuation: bool = False  # the latter
    by_default: list[str] = field(default_factory=list)  # the keys of its identity that nobody chose
    pretrained_data: list[str] = field(default_factory=list)  # the digests of the data behind its pretrained model
    pretrained_notes: list[str] = field(default_factory=list)  # whether that has seen its test patients, and so on


@dataclass(frozen=True)
class Started(Fact):
    """A driver took the sweep. Its provenance holds for the trials that it draws."""

    trials: int
    seeds: int
    command: str
    provenance: dict[str, str]
    accepted_source: str | None = None  # by --resume-anyway
    exact_rows: int = 0
    scoring_rules: int = SCORING_RULES
    user: str | None = None
    script: str | None = None  # its path in the snapshot
    snapshot: str | None = None  # the name of its code's archive in the sweep's folder
    data_origin: dict[str, str] = field(default_factory=dict)  # as `medsweep.data.origin` gives it
    folds: int = 0


@dataclass(frozen=True)
class Inherited(Fact):
    """Every trial of the predecessor is in this journal."""


@dataclass(frozen=True)
class Learnt(Fact):
    """What `--warm-start` took from an earlier sweep: its configurations, best first, and their standings."""

    sweep: str
    configs: list[dict[str, Any]]
    standings: list[float]
    winner: dict[str, Any]
    data_seen: list[str]  # the digests that it, and the sweeps that it built on, trained on
    trials: int  # of all of those, as are the hours
    device_hours: float
    sweep_id: str = ""


@dataclass(frozen=True)
class Drawn(Fact):
    """A trial that is no part of the search has a `candidate`: a trial, PAPER or GIVEN."""

    trial: str
    config: dict[str, Any]
    seed: int
    draw: dict[str, Any] | None = None  # as a Tune searcher gave it
    candidate: str | None = None
    fold: list[int] | None = None  # its number and the count of folds, if it trains on one
    winner_of: str | None = None  # the earlier sweep that it comes from
    rejected: int = 0  # a Tune searcher's draws before it, which were repeats or not valid
    invalid: int = 0  # draws before it that were not valid


@dataclass(frozen=True)
class Reported(Fact):
    """A trial's progress since its last report. A running, paused or completed one has a checkpoint at `step`."""

    trial: str
    step: int
    state: TrialState
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)  # on validation; empty between rungs
    error: str | None = None
    hardware: str = ""  # the device and precision, then the path that its steps took: "cpu float32, stacked pack"
    device_seconds: float = 0.0  # its share of a GPU or a CPU core, in training and scoring
    reused_from: str | None = None  # the sweep that trained these steps


@dataclass(frozen=True)
class Promoted(Fact):
    """A paused trial goes on."""

    trial: str


@dataclass(frozen=True)
class Pruned(Fact):
    """A paused trial ends."""

    trial: str


@dataclass(frozen=True)
class Progressed(Fact):
    """Where the trials on a sweep's only worker stood at its last reports, so that they resume in the same order."""

    steps: dict[str, int]


@dataclass(frozen=True)
class Exhausted(Fact):
    """There is no other configuration to draw."""


@dataclass(frozen=True)
class OutOfTime(Fact):
    """The search draws no more trials, unless it is given a longer time limit."""

    limit: float  # in seconds


@dataclass(frozen=True)
class Retried(Fact):
    """A failed trial runs again, from its last checkpoint."""

    trial: str


@dataclass(frozen=True)
class WeightsLost(Fact):
    """A completed trial trains again from its start, because its weights are needed and gone."""

    trial: str


@dataclass(frozen=True)
class Tracked(Fact):
    trial: str | None  # None for the sweep's parent run
    run_id: str
    experiment_id: str | None = None  # of the parent run


@dataclass(frozen=True)
class Used(Fact):
    """How busy the workers' devices have been since the last such fact, as means over the workers."""

    usage: dict[str, float]


@dataclass(frozen=True)
class Chosen(Fact):
    candidate: str
    trials: list[str]  # its seeds
    model_trial: str  # the median seed, which is registered


@dataclass(frozen=True)
class Evaluated(Fact):
    """For each row of the results table, the objective's `values` over seeds and its 95% `interval` over patients,
    the mean of all `metrics`, whether it `is_seeded`, and the `paired_error` of its difference from the winner.
    The winner's may say its `task`.

    `readout` has the registered seed's `tables` and `curves`. With heads, it has the model's `output`, their
    `objective`, the `chosen` one's name, and in `heads` each one's `metrics`, `interval` and the chosen one's `lead`.
    """

    split: Literal["validation", "test"]
    rows: dict[str, dict[str, Any]]
    openings: int = 0  # of this test split, by every sweep in the storage
    readout: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Measured(Fact):
    """A finalist's exact scores or, if `untrained`, those of its network before the first step."""

    trial: str
    split: Literal["validation", "test"]
    rows: int
    untrained: bool
    metrics: dict[str, float]
    size: dict[str, Any]  # the settings that move these scores by themselves


@dataclass(frozen=True)
class FiguresStored(Fact):
    """A finalist's figures are in the storage."""

    trial: str


@dataclass(frozen=True)
class Exported(Fact):
    trial: str
    reproduced: float  # the validation score of the model as loaded back


@dataclass(frozen=True)
class Registered(Fact):
    model_uri: str
    run_id: str  # tells one tracker's registration from another's
    champion: str  # what happened to the alias, and why
    trial: str | None = None  # None for the chosen model's trial
    tracker: str | None = None  # its URI, redacted
    is_deleted: bool = False  # by a user


@dataclass(frozen=True)
class Ended(Fact):
    state: Literal["finished", "interrupted", "failed"]
    error: str | None = None
