from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.trial import Score

if TYPE_CHECKING:
    from medsweep_models.protocols.recipe import Objective

Fitted = dict[str, Any]  # plain JSON


@dataclass(frozen=True)
class ResultTable:
    """For the report. No row may be about fewer than 10 patients."""

    name: str  # of its files, and so never a user's text
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | int | float | None]]


@dataclass(frozen=True)
class Curve:
    """For the report. No point may be about fewer than 10 patients."""

    title: str
    x_label: str
    y_label: str
    points: Sequence[tuple[float, float]]
    has_diagonal: bool = True


@dataclass(frozen=True)
class HeadScores:
    """Each head that was tried, and their baselines. The registered model gives the `chosen` one's `output`."""

    output: str
    objective: "Objective"
    chosen: str
    heads: Mapping[str, Score]
    baselines: Mapping[str, Score]


@dataclass(frozen=True)
class Assessment:
    scores: HeadScores | None = None
    tables: Sequence[ResultTable] = field(default_factory=list)
    curves: Sequence[Curve] = field(default_factory=list)


@dataclass(frozen=True)
class Readout:
    """What is too slow for a rung, and is fitted once on the seed that is registered: heads that predict an outcome.

    fit: takes that trial, and never reads the test split.
    assess: scores what was fitted on a split. Tables and curves are needed only if the flag is set.
    inference: the recipe's own, which also takes what was fitted.
    seconds: about how long fitting and assessing take on this data, which a time limit keeps free.
    """

    fit: Callable[[Any], Fitted]
    assess: Callable[[Any, Fitted, Split, bool], Assessment]
    inference: Callable[[Any, Fitted], Inference]
    seconds: Callable[[Shards], float]
