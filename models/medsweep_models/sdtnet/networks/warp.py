from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medsweep_models.sdtnet.networks.layers import conv_norm_relu, zeroed

_COARSER = 4  # motion is smooth, so it is predicted on a coarser grid
_UNIT_PIXELS = 8.0


class Warp(nn.Module):
    """Another T, which is not the paper's: it predicts each pixel's displacement, and moves anatomy and image alike.

    It starts as the identity, stays so at dt = 0, and takes slices of any size and orientation.
    """

    def __init__(self, channels: int, width: int, code_size: int) -> None:
        super().__init__()
        widths = [channels + code_size, 2 * width, 4 * width, 4 * width]
        self.down = nn.ModuleList(
            nn.Sequential(conv_norm_relu(inputs, n), conv_norm_relu(n, n)) for inputs, n in pairwise(widths)
        )
        self.up = nn.ModuleList([conv_norm_relu(8 * width, 4 * width), conv_norm_relu(6 * width, 2 * width)])
        self.head = zeroed(nn.Conv2d(2 * width, 2, 3, padding=1))

    def forward(self, s: Tensor, code: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        """The anatomy and the image, both dt later."""
        x = F.avg_pool2d(s, _COARSER)
        features = [self.down[0](torch.cat([x, code[..., None, None].expand(-1, -1, *x.shape[2:])], dim=1))]
        for stage in self.down[1:]:
            features.append(stage(F.max_pool2d(features[-1], 2)))
        x = features.pop()
        for stage in self.up:
            x = stage(torch.cat([F.interpolate(x, scale_factor=2.0), features.pop()], dim=1))
        pixels = F.interpolate(self.head(x).float(), scale_factor=float(_COARSER), mode="bilinear") * _UNIT_PIXELS
        side = s.shape[-1]
        along = torch.arange(side, device=s.device) + 0.5
        still = torch.stack(torch.meshgrid(along, along, indexing="xy"), dim=-1)
        grid = (still + pixels.movedim(1, -1) * code[:, 1, None, None, None]) * 2 / side - 1
        moved = F.grid_sample(torch.cat([s, image], dim=1).float(), grid, padding_mode="border", align_corners=False)
        return moved[:, :-1], moved[:, -1:]
