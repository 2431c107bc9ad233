from collections.abc import Callable, Mapping, Sequence
from dataclasses import is_dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.trial import check_workers, untrained_encoder
from medsweep_models.own.inference import inference
from medsweep_models.own.pack import packing
from medsweep_models.own.parts import Parts
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.protocols.recipe import Objective, Recipe
from medsweep_models.source.extraction import extracted_source


def module_recipe(
    name: str,
    config: type,
    network: Callable[[Any, tuple[int, ...]], nn.Module],
    examples: Callable[[Shards, Split], Sequence[Any]],
    loss: Callable[..., Tensor | Mapping[str, Tensor]],
    score: Callable[..., Any],
    objective: Objective,
    *,
    raw_units: bool = False,
) -> Recipe:
    """A recipe that trains an ordinary module with AdamW, packed wherever `torch.func` can vectorise it.

    config: a frozen dataclass with defaults. It has `learning_rate` and `batch_size`, and may have `weight_decay`.
    network: `network(config, shape)` builds the module for inputs of that shape, less the batch's axis.
        Its `forward` takes one tensor and gives one.
    examples: `examples(data, split)` gives patients' ids, inputs and any targets, each with a row for every example.
    loss: `loss(network, config, inputs, *targets)` gives a batch's mean loss, or terms to log with it under "loss".
    score: `score(outputs, *targets)` gives the objective on a whole split, or a dict of metrics. Each is one number,
        or one for every example. The latter are averaged by patient, and are what `objective.statistic` gets.
        Where ICU patients have several stays, it gets each example's instead.
    raw_units: whether the inputs are windows of ICU shards' values as they are, with an output for each step.
        The registered model then takes raw rows, and otherwise arrays like the inputs. With it, `score` gets what
        that model gives: at each step, the output when the window's later steps are zero.

    Where each input is the start of an ICU stay and a target is its outcome, stays that are over by the input's end
    are left out.
    """
    if not is_dataclass(config) or not {"learning_rate", "batch_size"} <= config.__dataclass_fields__.keys():
        raise TypeError(f"{name}'s config must be a dataclass with the fields learning_rate and batch_size.")
    parts = Parts(network, examples, loss, score, objective, raw_units)
    build = partial(ModuleTrial, parts)
    return Recipe(
        name=name,
        config=config,
        objectives=(objective,),
        build=build,
        check=partial(_check, raw_units),
        check_workers=check_workers,
        packing=packing(parts),
        baselines=(replace(untrained_encoder(build), name="untrained network"),),
        inference=partial(inference, extracted_source(config, network)),  # read now: a worker may not see the file
        rehearse=True,
    )


def _check(raw_units: bool, config: Any, data: Shards) -> None:
    if not (config.batch_size >= 1 and config.learning_rate > 0 and getattr(config, "weight_decay", 0) >= 0):
        raise InputError("batch_size and learning_rate must be more than zero, and weight_decay zero or more.")
    if raw_units and data.manifest.kind != KIND:
        raise InputError(f"This model trains on ICU time series, and {data.manifest.name} holds {data.manifest.kind}.")
