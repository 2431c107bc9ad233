from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from torch import Tensor, nn

from medsweep_datasets import InputError, Shards

SOURCE_NAME = "<pretrained network>"  # in a traceback


@dataclass(frozen=True, eq=False)
class Pretrained:
    """The registered model that a sweep starts from, as its recipe gets it.

    uri: its version, as `models:/NAME/VERSION`, or "" for a folder.
    config, settings: what it was trained with, and its preprocessing.
    weights: the state dict of `network()`.
    source: Python whose `new_network()` builds that network. None if the model does not record it.
    preprocess: gives shards in the model's own scaling.
    notes: sentences for the user, on how the sweep's data differs from the model's.
    """

    uri: str
    config: dict[str, Any]
    settings: dict[str, Any]
    weights: dict[str, Tensor]
    source: str | None
    preprocess: Callable[[Shards], Shards] | None = None
    notes: Sequence[str] = ()

    def network(self, weights: bool = True) -> nn.Module:
        """A new copy of the model's network. Without its weights, it starts from scratch."""
        if self.source is None:
            raise InputError(
                "The pretrained model does not record its network's source. Build the network yourself, and load "
                "`pretrained.weights` into it."
            )
        network = _builder(self.source)()
        if weights:
            network.load_state_dict(self.weights)
        return network

    def preprocessed(self, data: Shards) -> Shards:
        """The same patients, as the model's network expects them."""
        return data.cached(self.preprocess) if self.preprocess else data


@cache  # so that all copies share their classes, and can be packed together
def _builder(source: str) -> Callable[[], nn.Module]:
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, SOURCE_NAME, "exec"), namespace)
    return namespace["new_network"]
