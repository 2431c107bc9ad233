"""A stack's step in fused kernels, replayed as one CUDA graph."""

from functools import partial

from medsweep_models.dgpvae.packed.stack import Stack
from medsweep_models.dgpvae.packed.steppers import FastPath, Step
from medsweep_models.training.compiling import captured, undone


def _graphed(stack: Stack) -> Step:
    from medsweep_models.dgpvae.packed.fused import FUSED  # only PyTorch's CUDA builds bring Triton

    with undone(stack.changed_by_training):
        return captured(partial(stack.step, FUSED))


FUSED_GRAPH = FastPath("fused CUDA graph", _graphed)
