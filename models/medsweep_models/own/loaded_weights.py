"""The weights that a user's network loads by itself, which its source does not show."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from torch import nn

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.data.examples import load_examples
from medsweep_models.own.parts import Parts
from medsweep_models.own.seeding import CPU, seeded
from medsweep_models.own.trial import new_network
from medsweep_models.protocols.pretrained import Pretrained
from medsweep_models.source.values import tensor_hash

_SMALLEST_FIRST: tuple[Split, ...] = ("validation", "train")  # either gives the shape, unless training takes crops


def loaded_weights(
    parts: Parts, configs: Sequence[Any], data: Shards, *, pretrained: Pretrained | None = None
) -> set[str]:
    """Hashes of the parameters that start the same under two seeds, other than constants and the pretrained model's."""
    data, found = pretrained.preprocessed(data) if pretrained else data, set[str]()
    for split in _SMALLEST_FIRST:
        built = 0
        with suppress(Exception):  # the preflight names a mistake
            examples = load_examples(data, parts.examples, split, CPU, False, configs[0])
            for config in configs:
                with suppress(Exception):
                    with seeded(CPU, 0):
                        first = _hashes(new_network(parts, config, examples, pretrained))
                    with seeded(CPU, 1):
                        found |= first & _hashes(new_network(parts, config, examples, pretrained))
                    built += 1
        if built:
            break
    return found - {*map(tensor_hash, pretrained.weights.values() if pretrained else ())}


def _hashes(network: nn.Module) -> set[str]:
    weights = (weight for weight in network.parameters() if not nn.parameter.is_lazy(weight) and weight.numel())
    return {tensor_hash(weight) for weight in weights if weight.min() < weight.max()}
