"""What a user's module hands to the registry. The parts for raw units import late, since they need pandas or SciPy."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.shards.manifest import OWN_DATA, Split
from medsweep_models.own.data.lazy import LazyExamples
from medsweep_models.own.inputs import Inputs, arguments
from medsweep_models.own.named_arrays import NamedArrays
from medsweep_models.own.network_source import network_source
from medsweep_models.own.scoring import score_of
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.readout import Assessment, Fitted, Readout
from medsweep_models.protocols.trial import Score

_SIZES_SEEN = 64  # validation examples, to tell which axes vary


def inference(definitions: str | None, trial: ModuleTrial, fitted: Fitted | None = None) -> Inference:
    """`definitions` is the source of the network and its config, if they have any."""
    if not trial.parts.raw_units:
        served = _in_arrays(trial)
    elif trial.data.manifest.kind == KIND:
        from medsweep_models.own.icu.inference import on_raw_rows

        served = on_raw_rows(trial, fitted)
    else:
        from medsweep_models.own.scans.serving import on_raw_volumes

        served = on_raw_volumes(trial)
    return replace(served, source=network_source(definitions, trial))


def readout(served: Callable[[Any, Fitted], Inference]) -> Readout:
    return Readout(_fit, _assess, served, _seconds)


def _fit(trial: ModuleTrial) -> Fitted:
    from medsweep_models.own.icu.readout import fit

    return fit(trial) if trial.data.manifest.kind == KIND else {}


def _assess(trial: ModuleTrial, fitted: Fitted, split: Split, is_detailed: bool) -> Assessment:
    from medsweep_models.own.icu.readout import assess

    return assess(trial, fitted, split, is_detailed) if fitted else Assessment()


def _seconds(data: Shards) -> float:
    """A pass for each step of the stays that are scored, at roughly 10,000 a second."""
    return sum(data.manifest.counts[split].get("steps", 0) for split in ("validation", "validation", "test")) / 10_000


def _in_arrays(trial: ModuleTrial) -> Inference:
    network, validation = trial.model.network.eval(), trial.examples("validation")
    seen = [trial.examples("train").first, validation.first]
    more = validation.one_by_one(validation.rows[:_SIZES_SEEN]) if isinstance(validation, LazyExamples) else ()
    batches = chain(seen, chain.from_iterable(more))
    shapes = [[one.shape[1:] for one in arguments(network, batch.inputs).values()] for batch in batches]
    first, axes = arguments(network, validation.first.inputs), [*map(_free_axes, zip(*shapes, strict=True))]
    made_up = {name: _zeros(one, own) for (name, one), own in zip(first.items(), axes, strict=True)}

    def rescore(predict: Callable[[Any], Any]) -> Score:
        def through_the_model(inputs: Inputs) -> Tensor:
            arrays = {name: one.cpu().numpy() for name, one in arguments(network, inputs).items()}
            return torch.tensor(predict(arrays if len(arrays) > 1 else next(iter(arrays.values()))))

        return score_of(through_the_model, trial, validation)

    forms = [
        f"`{name}`, " * (len(first) > 1) + _form(one, own) for (name, one), own in zip(first.items(), axes, strict=True)
    ]
    whose = "the sweep's examples" + f" of {trial.data.manifest.name}" * (trial.data.manifest.kind != OWN_DATA)
    card = (
        f"`predict` takes {'a dict of ' * (len(first) > 1)}{'; '.join(forms)}, and gives the network's output. **It "
        f"does no preprocessing**: its inputs must be scaled and laid out as {whose} were.\n"
    )
    if len(made_up) == 1:
        return Inference(network, next(iter(made_up.values())), rescore, axes[0], card=card)
    example = {name: one.numpy() for name, one in made_up.items()}
    wrapped: dict[str, Any] = {"wrapper": NamedArrays, "settings": {"names": [*first]}, "input_example": example}
    return Inference(network, tuple(made_up.values()), rescore, axes, card=card, **wrapped)


def _free_axes(shapes: tuple[torch.Size, ...]) -> tuple[int, ...]:
    """The batch's, and those that vary. If an image's size does, all that follow its channels are free."""
    varied = [axis for axis, sizes in enumerate(zip(*shapes, strict=False), 1) if len({*sizes}) > 1]
    spatial = range(2, len(shapes[0]) + 1) if varied and len(shapes[0]) > 2 and 1 not in varied else ()
    return tuple(sorted({0, *varied, *spatial}))


def _zeros(like: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Two of them, since the exporter takes a size of 1 for fixed."""
    sizes = [max(2, size) if axis in axes else size for axis, size in enumerate(like.shape)]
    return torch.zeros(2, *sizes[1:], dtype=like.dtype)


def _form(tensor: Tensor, axes: tuple[int, ...]) -> str:
    sizes = ["N", *("any" if axis in axes else str(size) for axis, size in enumerate(tensor.shape) if axis)]
    return f"a {str(tensor.dtype).removeprefix('torch.')} array of shape ({', '.join(sizes)})"
