"""The weights and targets that a user's code loads by itself, which its source does not show."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import OWN_DATA, Split
from medsweep_models.own.data.arrays import ArrayExamples
from medsweep_models.own.data.examples import Examples, load_examples
from medsweep_models.own.inputs import leaves
from medsweep_models.own.parts import Parts
from medsweep_models.own.seeding import CPU, seeded
from medsweep_models.own.trial import new_network
from medsweep_models.protocols.pretrained import Pretrained
from medsweep_models.source.values import tensor_hash

_SMALLEST_FIRST: tuple[Split, ...] = ("validation", "train")  # either gives the shape, unless training takes crops


def loaded_weights(
    parts: Parts, configs: Sequence[Any], data: Shards, *, pretrained: Pretrained | None = None
) -> set[str]:
    """Hashes of what starts the same under two seeds, of other modules that the loss runs, and of targets.

    Constants, the pretrained model's weights and the shards' own outcome are left out.
    """
    data, found = pretrained.preprocessed(data) if pretrained else data, set[str]()
    for split in _SMALLEST_FIRST:
        built, has_own_targets = 0, False
        with suppress(Exception):  # the preflight names a mistake
            examples = load_examples(data, parts.examples, split, CPU, False, configs[0])
            if has_own_targets := _has_own_targets(parts, data, examples):
                found |= _rounded(leaves(getattr(examples, "tensors", ())[1:]))
            for config in configs:
                with suppress(Exception):
                    found |= _of_config(parts, config, examples, pretrained)
                    built += 1
        if built and not has_own_targets:
            break
    known = [*pretrained.weights.values()] if pretrained else []
    return found - {*map(tensor_hash, known)} - _rounded(known)


def _has_own_targets(parts: Parts, data: Shards, examples: Examples) -> bool:
    is_ours = getattr(parts.examples, "__module__", "").startswith(__name__.partition(".")[0])
    is_unknown = isinstance(examples, ArrayExamples) and len(examples.tensors) > 1 + (examples.labels is not None)
    return is_unknown and not is_ours and data.manifest.kind != OWN_DATA


def _of_config(parts: Parts, config: Any, examples: Examples, pretrained: Pretrained | None) -> set[str]:
    with seeded(CPU, 0):
        network = new_network(parts, config, examples, pretrained)
    with seeded(CPU, 1):
        found = _hashes(network) & _hashes(new_network(parts, config, examples, pretrained))
    ran, batch = set[nn.Module](), examples.first
    noting = nn.modules.module.register_module_forward_pre_hook(lambda module, _: ran.add(module))
    with noting, suppress(Exception), torch.no_grad(), seeded(CPU, 0):
        parts.loss(network.eval(), config, batch.inputs, *batch.targets)
    return found.union(*map(_hashes, ran - {*network.modules()}))


def _hashes(module: nn.Module) -> set[str]:
    return {*map(tensor_hash, filter(_varies, module.parameters()))} | _rounded(filter(_varies, module.buffers()))


def _varies(tensor: Tensor) -> bool:
    return not nn.parameter.is_lazy(tensor) and bool(tensor.numel()) and bool(tensor.min() < tensor.max())


def _rounded(tensors: Iterable[Tensor]) -> set[str]:
    """They may have been computed, and another CPU may round their last bits otherwise."""
    return {tensor_hash(one.bfloat16() if one.is_floating_point() else one) for one in tensors}
