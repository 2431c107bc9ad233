from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from medsweep.plan.spec import SweepSpec
from medsweep_models import Objective


@dataclass(frozen=True)
class Condition:
    """A problem that every method is set.

    folds: its data sets, as `--data` names them. No two may share a test patient.
    settings: fixed for every method, such as a label fraction.
    """

    folds: Sequence[str]
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ComparisonSpec:
    """A comparison as its script declares it. `medsweep.Comparison` describes the fields."""

    methods: Mapping[str, SweepSpec]
    conditions: Mapping[str, Condition]
    seeds: Mapping[str, int]
    steps: Mapping[str, int] = field(default_factory=dict)
    measures: Sequence[str | Objective] = ()
    tuned_by: Mapping[str, Sequence[str]] = field(default_factory=dict)
    published: Mapping[str, Mapping[str, Mapping[str, str]]] = field(default_factory=dict)
    differences: Sequence[str] = ()
