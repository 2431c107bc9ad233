"""What makes a step fast. The maths is in `model.py`, and none of this changes it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from medsweep_models.sdtnet.model import Batch, Terms
from medsweep_models.sdtnet.networks.anatomy import AnatomyEncoder
from medsweep_models.training.compiling import captured

Rate = float | Tensor  # a graph reads it from the device
Step = Callable[[Batch, Rate], Terms]


def channels_last(module: nn.Module) -> None:
    """Convolutions then keep their activations in that layout too, whatever their input's."""
    module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def fastest(step: Step, encoder: AnatomyEncoder, like: Batch, is_alone: bool) -> Step:
    """For a GPU. Replicas get no graph, which would have to hold their messages too."""
    compiled = with_compiled_trunk(step, encoder)
    return _graphed(compiled, like) if is_alone else compiled


def with_compiled_trunk(step: Step, encoder: AnatomyEncoder, backend: str = "inductor") -> Step:
    """The trunk is most of the work, and no swept setting changes it, so a worker compiles it once for all trials.

    The whole model holds the λ weights and latent sizes, and would be compiled anew for each trial.
    """
    trunk = torch.compile(encoder.trunk, dynamic=False, backend=backend)

    def compiled_step(batch: Batch, rate: Rate) -> Terms:
        vars(encoder)["trunk"] = trunk
        try:
            return step(batch, rate)
        finally:
            del encoder.trunk

    return compiled_step


def _graphed(step: Step, like: Batch) -> Step:
    """Both updates as one CUDA graph, for batches of one shape."""
    fixed_batch = {name: tensor.clone() for name, tensor in like.items()}
    fixed_rate = like["labelled"].new_zeros(())
    names: list[str] = []

    def stacked_terms() -> Tensor:
        names[:] = terms = step(fixed_batch, fixed_rate)
        return torch.stack(list(terms.values()))

    replay = captured(stacked_terms)

    def graphed_step(batch: Batch, rate: Rate) -> Terms:
        for name, tensor in batch.items():
            fixed_batch[name].copy_(tensor)
        fixed_rate.fill_(rate)
        return dict(zip(names, replay(), strict=True))

    return graphed_step


def float_state(module: nn.Module) -> list[Tensor]:
    """Weights and batch-norm statistics, to be averaged in one operation."""
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
