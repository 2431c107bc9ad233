from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.protocols.recipe import Objective


@dataclass(frozen=True)
class Parts:
    """What the user wrote. `module_recipe` describes each."""

    network: Callable[[Any, tuple[int, ...]], nn.Module]
    examples: Callable[[Shards, Split], Sequence[Any]]
    loss: Callable[..., Tensor | Mapping[str, Tensor]]
    score: Callable[..., Any]
    objective: Objective
    raw_units: bool
