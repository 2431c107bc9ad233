from itertools import pairwise

import torch
from torch import Tensor, nn

from medsweep_models.sdtnet.networks.layers import central, glorot, he, leaky_relu, normalised

_WIDTH, _HIDDEN, _HALVINGS = 16, 32, 4


class ModalityEncoder(nn.Module):
    """f_M: an image and its anatomy -> μ and ln σ², each (B, Z)."""

    def __init__(self, channels: int, latents: int, size: int) -> None:
        super().__init__()
        self.size = size
        widths = pairwise([1 + channels, *[_WIDTH] * _HALVINGS])
        self.convs = nn.ModuleList(normalised(he(nn.Conv2d(*pair, 3, stride=2, padding=1))) for pair in widths)
        self.dense = normalised(glorot(nn.Linear(_WIDTH * (size // 2**_HALVINGS) ** 2, _HIDDEN)))
        self.mean = glorot(nn.Linear(_HIDDEN, latents))
        self.log_variance = glorot(nn.Linear(_HIDDEN, latents))

    def forward(self, x: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
        hidden = central(torch.cat([x, s], dim=1), self.size)
        for conv in self.convs:
            hidden = leaky_relu(conv(hidden))
        hidden = leaky_relu(self.dense(hidden.flatten(1)))
        return self.mean(hidden).float(), self.log_variance(hidden).float()
