from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from medsweep_models.protocols.trial import Score

SCORE_TOLERANCE = 1e-3  # between a trial's score and that of its model as loaded back


@dataclass(frozen=True)
class Inference:
    """What a registered model is made from.

    network: takes one tensor, of any size along `dynamic_axes`, and gives one. It is exported as ONNX.
    network_input: a made-up input for it. With a tuple of several it needs a wrapper, and each may have its own axes.
    rescore: the validation score, computed through the `predict` of the model as loaded back.
    extra_networks: more of them, each with made-up inputs, which may be several.
    weights: what to store for those who want the `nn.Module`. By default, the network's.
    wrapper: a class built as `wrapper(run_network, settings, **run_extra_networks)`, whose `predict` takes raw
        input. Its file, and the files of ours that it imports names from, are embedded, and must not import torch.
        Of the sweep's own script, only the statements that the class uses are.
        Without one, `predict` takes and gives the network's arrays. Ours have a class attribute `kind`, which tells
        commands what they take.
    packages: what the wrapper imports, other than NumPy and pandas.
    input_example: a made-up DataFrame, array or dict of arrays for the wrapper.
    card: Markdown on what goes in and what comes out.
    source: Python whose `new_network()` builds the network for `weights`. The model runs it if ONNX fails, and a
        later sweep can fine-tune it.
    optional_columns: those of a DataFrame's `input_example` that the wrapper asks for itself, where it needs them.
    params: further keywords of the wrapper's `predict`, with their defaults. MLflow passes them as `params`.
    """

    network: nn.Module
    network_input: Tensor | tuple[Tensor, ...]
    rescore: Callable[[Callable[[Any], Any]], Score]
    dynamic_axes: Sequence[int] | Sequence[Sequence[int]] = (0,)
    extra_networks: Mapping[str, tuple[nn.Module, tuple[Tensor, ...]]] = field(default_factory=dict)
    weights: dict[str, Tensor] | None = None
    wrapper: type | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    input_example: Any = None
    card: str = ""
    source: str | None = None
    optional_columns: Sequence[str] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    packages: Sequence[str] = ()

    @property
    def inputs(self) -> list[tuple[Tensor, Sequence[int]]]:
        """Each made-up input, with its dynamic axes."""
        tensors = self.network_input if isinstance(self.network_input, tuple) else (self.network_input,)
        is_for_each = any(isinstance(axes, Sequence) for axes in self.dynamic_axes)
        axes: Any = self.dynamic_axes if is_for_each else [self.dynamic_axes] * len(tensors)
        return list(zip(tensors, axes, strict=True))
