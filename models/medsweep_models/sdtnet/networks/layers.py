"""Layers as the authors' TensorFlow code makes them. With PyTorch's own start, no anatomy channel is active."""

import math
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

NORM_EPSILON = 1e-3
LEAKY_SLOPE = 0.2

Layer = TypeVar("Layer", nn.Conv2d, nn.Linear)


def he(layer: Layer) -> Layer:
    nn.init.kaiming_normal_(layer.weight)
    return _with_zero_bias(layer)


def glorot(layer: Layer) -> Layer:
    nn.init.xavier_uniform_(layer.weight)
    return _with_zero_bias(layer)


def zeroed(layer: Layer) -> Layer:
    nn.init.zeros_(layer.weight)
    return _with_zero_bias(layer)


@torch.no_grad()
def expect_background(head: nn.Module) -> None:
    """Start the logits at nine tenths background. Plain cross-entropy would take hundreds of steps to learn that."""
    assert isinstance(head, nn.Conv2d) and head.bias is not None
    head.weight /= 2
    head.bias[0] = math.log(9 * (len(head.bias) - 1))


def normalised(layer: Layer) -> nn.Sequential:
    """The layer, then batch norm. That cancels its bias, which Adam would move on rounding errors alone."""
    assert layer.bias is not None
    layer.bias.requires_grad_(False)
    norm = nn.BatchNorm2d if isinstance(layer, nn.Conv2d) else nn.BatchNorm1d
    return nn.Sequential(layer, norm(len(layer.bias), NORM_EPSILON))


def conv_norm(inputs: int, outputs: int, size: int = 3) -> nn.Sequential:
    return normalised(he(nn.Conv2d(inputs, outputs, size, padding=size // 2)))


def conv_norm_relu(inputs: int, outputs: int, size: int = 3) -> nn.Sequential:
    return conv_norm(inputs, outputs, size).append(nn.ReLU(inplace=True))


def down_stage(inputs: int, outputs: int) -> nn.Sequential:
    """Ends before its last ReLU, where the skip is taken. `shrink` does the rest."""
    return nn.Sequential(conv_norm_relu(inputs, outputs), conv_norm(outputs, outputs))


def shrink(x: Tensor) -> Tensor:
    return F.max_pool2d(x, 2).relu()  # the two commute, and this order is a quarter of the ReLU's work


def leaky_relu(x: Tensor) -> Tensor:
    return F.leaky_relu(x, LEAKY_SLOPE)


def threshold(x: Tensor) -> Tensor:
    """1 above a half and 0 elsewhere, with the gradient of the identity."""
    return (x > 0.5).to(x.dtype) + (x - x.detach())


def central(x: Tensor, side: int) -> Tensor:
    """The middle of each slice, for a network whose dense layers fix its size at that of the training patches."""
    margin = (x.shape[-1] - side) // 2
    return x[..., margin : margin + side, margin : margin + side]


def _with_zero_bias(layer: Layer) -> Layer:
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer
