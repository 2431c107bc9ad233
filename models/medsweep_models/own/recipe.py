import re
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from medsweep_datasets import InputError, Shards
from medsweep_datasets.cardiac import patients as hearts
from medsweep_datasets.icu import stays
from medsweep_datasets.scans import stacks
from medsweep_datasets.shards.manifest import OWN_DATA, Split
from medsweep_models.own.data.survey import survey
from medsweep_models.own.inference import inference, readout
from medsweep_models.own.loaded_weights import loaded_weights
from medsweep_models.own.pack import packing
from medsweep_models.own.parts import NewOptimiser, Parts, asks_for
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.protocols.pretrained import Pretrained
from medsweep_models.protocols.recipe import Baseline, Objective, Recipe
from medsweep_models.protocols.trial import Score
from medsweep_models.source.extraction import extracted_source
from medsweep_models.training.replicas import require_even_shares


def module_recipe(
    name: str,
    config: type,
    network: Callable[..., nn.Module],
    examples: Callable[..., Any],
    loss: Callable[..., Tensor | Mapping[str, Tensor]],
    score: Callable[..., Any],
    objective: Objective,
    *,
    raw_units: bool = False,
    optimiser: NewOptimiser | None = None,
) -> Recipe:
    """A recipe that trains an ordinary module, packed wherever `torch.func` can vectorise it.

    config: a frozen dataclass with defaults. It has `batch_size`, unless a DataLoader makes the batches, and may have
        `precision`. For the default optimiser it has `learning_rate`, and may have `weight_decay`.
    network: `network(config, shape)` builds the module for inputs of that shape, less the batch's axis. Its `forward`
        gives one tensor. With a third parameter, `pretrained`, it gets the sweep's pretrained model.
    examples: `examples(data, split)` gives a Dataset of (patient id, input, *targets), or a DataLoader of one; or
        patients' ids and a Dataset or DataLoader without them; or ids, inputs and any targets, each with a row for
        every example. An input may be a tuple or dict of several. With a parameter `config`, it gets the trial's.
    loss: `loss(network, config, inputs, *targets)` gives a batch's mean loss, or terms to log with it under "loss".
    score: `score(outputs, *targets)` gives the objective, or a dict of metrics. Values for every example are averaged
        by patient, and are what `objective.statistic` gets. It gets a whole split or, from a Dataset whose outputs are
        large or differ in size, one example at a time. With a parameter `patients`, it also gets their ids.
    raw_units: whether the inputs are ICU windows or scans' slices as the shards hold them. The registered model then
        takes raw rows or volumes, and otherwise arrays like the inputs. On ICU data, `score` gets what that model
        gives: at each step, the output when the window's later steps are zero.
    optimiser: `optimiser(network, config, steps)` gives an optimiser, or one and a scheduler that follows each update.
        By default, AdamW at a constant rate.

    Where each input is the start of an ICU stay and a target is its outcome, stays that are over by the input's end
    are left out.
    """
    if not is_dataclass(config) or not (optimiser or "learning_rate" in config.__dataclass_fields__):
        raise TypeError(f"{name}'s config must be a dataclass, with a learning_rate unless an optimiser is given.")
    parts = Parts(network, examples, loss, score, objective, raw_units, optimiser)
    fine_tunes = asks_for(network, "pretrained")
    served = partial(inference, extracted_source(config, network))  # read now: a worker may not see the file
    return Recipe(
        name=name,
        config=config,
        objectives=(objective,),
        build=partial(ModuleTrial, parts),
        check=partial(_check, parts),
        check_workers=_check_workers,
        packing=packing(parts),
        baselines=(Baseline("before fine-tuning" if fine_tunes else "untrained network", partial(_untrained, parts)),),
        inference=served,
        rehearse=True,
        readout=readout(served) if raw_units else None,
        takes_steps=bool(optimiser),
        pretrained=_pretrained_for if fine_tunes else None,
        survey=partial(survey, examples),
        loaded_weights=partial(loaded_weights, parts),
    )


def _pretrained_for(data: Shards, **model: Any) -> Pretrained:
    from medsweep_models.pretrained import pretrained_for  # late, so that training needs no reader of raw files

    return pretrained_for(data, **model)


def _untrained(
    parts: Parts,
    config: Any,
    data: Shards,
    seed: int,
    device: torch.device,
    split: Split,
    *,
    steps: int | None = None,
    pretrained: Pretrained | None = None,
) -> Score:
    return ModuleTrial(parts, config, data, seed, device, steps=steps, pretrained=pretrained).score(split)


def _check(parts: Parts, config: Any, data: Shards) -> None:
    has_sound_rates = parts.optimiser or (config.learning_rate > 0 and getattr(config, "weight_decay", 0) >= 0)
    if not (getattr(config, "batch_size", 1) >= 1 and has_sound_rates):
        raise InputError("batch_size and learning_rate must be more than zero, and weight_decay zero or more.")
    precision = str(getattr(config, "precision", ""))
    if precision not in ("bfloat16", "float16") and re.search("16|half|mixed", precision, re.IGNORECASE):
        raise InputError(f"precision is float32, bfloat16, float16 or auto, not {precision!r}.")
    if parts.raw_units and (kind := data.manifest.kind) not in (stays.KIND, stacks.KIND, hearts.KIND):
        found = "this sweep has none" if kind == OWN_DATA else f"{data.manifest.name} holds {kind}"
        raise InputError(f"raw_units needs shards of ICU time series or of scans, and {found}.")


def _check_workers(config: Any, workers: int) -> None:
    require_even_shares(getattr(config, "batch_size", workers), workers)
