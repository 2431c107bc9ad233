from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medsweep_models.sdtnet.networks.layers import (
    central,
    conv_norm_relu,
    down_stage,
    glorot,
    he,
    shrink,
    threshold,
    zeroed,
)

_TIME_HIDDEN, _TIME_CHANNELS = 128, 16


class _Affine(nn.Module):
    """What is left of the authors' batch norm here, which they never put in training mode."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.ones(features)), nn.Parameter(torch.zeros(features))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale + self.shift


class Transformer(nn.Module):
    """T: the anatomy at phase t -> that at t + dt. `code` is (B, code_size): t, dt and any condition."""

    def __init__(self, channels: int, width: int, size: int, code_size: int, starts_still: bool = False) -> None:
        super().__init__()
        self.size = size
        widths = [width, 2 * width, 4 * width]
        self.down = nn.ModuleList(down_stage(*pair) for pair in pairwise([channels, *widths]))
        time_features = _TIME_CHANNELS * (size // 8) ** 2
        self.time = nn.Sequential(
            *(he(nn.Linear(code_size, _TIME_HIDDEN)), _Affine(_TIME_HIDDEN), nn.ReLU()),
            *(he(nn.Linear(_TIME_HIDDEN, _TIME_HIDDEN)), _Affine(_TIME_HIDDEN), nn.ReLU()),
            *(glorot(nn.Linear(_TIME_HIDDEN, time_features)), _Affine(time_features), nn.Sigmoid()),
            nn.Unflatten(1, (_TIME_CHANNELS, size // 8, size // 8)),
        )
        self.up = nn.Sequential(
            conv_norm_relu(widths[-1] + _TIME_CHANNELS, 8 * width, 1), conv_norm_relu(8 * width, 8 * width, 1)
        )
        for n in reversed(widths):
            self.up.extend([nn.Upsample(scale_factor=2), *(conv_norm_relu(inputs, n) for inputs in (2 * n, n, n))])
        self.head = (zeroed if starts_still else he)(nn.Conv2d(width, channels, 1))

    def forward(self, s: Tensor, code: Tensor) -> Tensor:
        x = central(s, self.size)
        for stage in self.down:
            x = shrink(stage(x))
        change = self.head(self.up(torch.cat([x.sigmoid(), self.time(code)], dim=1)))
        return threshold(s + F.pad(change.float().tanh(), [(s.shape[-1] - self.size) // 2] * 4))
