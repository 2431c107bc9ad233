from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medsweep_models.sdtnet.networks.layers import conv_norm_relu, down_stage, he, shrink

_LEVELS = 4


class AnatomyEncoder(nn.Module):
    """f_A before its softmax, and the whole of the UNet baseline: (B, 1, H, W) -> logits (B, outputs, H, W)."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(_LEVELS)]
        self.down = nn.ModuleList(down_stage(*pair) for pair in pairwise([1, *widths]))
        deepest = 2 * widths[-1]
        self.bottleneck = nn.Sequential(conv_norm_relu(widths[-1], deepest, 1), conv_norm_relu(deepest, deepest, 1))
        self.up = nn.ModuleList(conv_norm_relu(2 * n, n) for n in reversed(widths))
        self.merge = nn.ModuleList(
            nn.Sequential(conv_norm_relu(2 * n, n), conv_norm_relu(n, n)) for n in reversed(widths)
        )
        self.head = he(nn.Conv2d(width, outputs, 1))
        self.feature_widths = [*widths, deepest]

    def forward(self, x: Tensor, gains: Tensor | None = None) -> Tensor:
        """`gains` (B, sum of feature_widths) scale each channel of the skips and the bottleneck, for dropout."""
        return self.head(self.trunk(x, gains)).float()

    def trunk(self, x: Tensor, gains: Tensor | None) -> Tensor:
        features = []
        for stage in self.down:
            features.append(stage(x))
            x = shrink(features[-1])
        features.append(self.bottleneck(x))
        if gains is not None:
            scales = gains[..., None, None].to(x.dtype).split(self.feature_widths, dim=1)
            features = [feature * scale for feature, scale in zip(features, scales, strict=True)]

        x = features.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(F.interpolate(x, scale_factor=2.0)), features.pop()], dim=1))
        return x
