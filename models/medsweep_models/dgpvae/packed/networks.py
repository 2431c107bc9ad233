"""The encoder and decoder as stacked matrix products. Activations are (K, features, T·B)."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from medsweep_models.autoencoding.model import Encode

Weights = Mapping[str, Tensor]  # the readable module's parameters by name, each with K in front
Layer = tuple[Tensor, Tensor]  # (K, outputs, inputs), (K, outputs, 1)
EncoderBuilder = Callable[[list[Layer], int, int], Encode]


def patches(x: Tensor, padding: tuple[int, int]) -> Tensor:
    """What the convolution sees at each step: (K, D, T, B) -> (K, D·W, T·B)."""
    padded = F.pad(x, (0, 0, *padding))
    return padded.unfold(2, x.shape[2], 1).transpose(-1, -2).flatten(3).flatten(1, 2)


def causal_patches(stays: Tensor, width: int) -> Tensor:
    """Each step and the `width` - 1 before it, with zeros before admission: (N, T, D) -> (W·D, N·T)."""
    return F.pad(stays, (0, 0, width - 1, 0)).unfold(1, width, 1).mT.flatten(2).flatten(0, 1).T


def encoder(layers: list[Layer], series: int, taps: int) -> Encode:
    """The first layer takes `taps` steps of a stay's first `series` columns, and then as many last ones as it needs."""

    def encode(stays: Tensor) -> Tensor:
        recent, (slots, _, inputs) = causal_patches(stays[..., :series], taps), layers[0][0].shape
        if static := inputs - series * taps:
            recent = torch.cat([recent.T, stays[..., -static:].flatten(0, 1)], dim=1).T
        return run(layers, recent.expand(slots, -1, -1)).mT.unflatten(1, stays.shape[:2])

    return encode


def encoder_layers(weights: Weights, heads: tuple[str, ...]) -> list[Layer]:
    """The convolution has no activation, so it folds into the first dense layer: one product fewer a row.

    Static inputs are further rows of its patches.
    """
    conv_weight, conv_bias = layer(weights, "encoder.conv")
    if "encoder.static.weight" in weights:
        static_weight, static_bias = layer(weights, "encoder.static")
        conv_weight, conv_bias = torch.cat([conv_weight, static_weight], 2), conv_bias + static_bias
    (weight, bias), *deeper = _dense(weights, "encoder")
    head_weights, head_biases = zip(*(layer(weights, f"encoder.{head}") for head in heads), strict=True)
    # A sum, because BLAS rounds a matrix-vector product differently for one slot and for several.
    folded = weight @ conv_weight, bias + (weight * conv_bias.mT).sum(2, keepdim=True)
    return [folded, *deeper, (torch.cat(head_weights, 1), torch.cat(head_biases, 1))]


def decoder_layers(weights: Weights) -> list[Layer]:
    return [*_dense(weights, "decoder"), layer(weights, "decoder.output")]


def run(layers: list[Layer], x: Tensor) -> Tensor:
    """Products in x's precision, with ReLU between layers."""
    for number, (weight, bias) in enumerate(layers, start=1):
        x = torch.baddbmm(bias.to(x.dtype), weight.to(x.dtype), x)
        if number < len(layers):
            x = x.relu_()
    return x


def layer(weights: Weights, name: str) -> Layer:
    return weights[f"{name}.weight"].flatten(2), weights[f"{name}.bias"][..., None]


def _dense(weights: Weights, network: str) -> list[Layer]:
    names = [name for name in weights if name.startswith(f"{network}.dense.") and name.endswith(".weight")]
    return [layer(weights, name.removesuffix(".weight")) for name in names]
