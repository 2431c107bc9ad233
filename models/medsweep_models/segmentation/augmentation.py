"""The authors' augmentation, on the device."""

import torch
from torch import Tensor
from torch.nn import functional as F

from medsweep_datasets.scans.preprocessing import SIZE
from medsweep_models.training.step_draws import Draws

_SHIFT_PIXELS = 10


def random_grid(draws: Draws, rotation_degrees: float) -> Tensor:
    """For each example a rotation, a shift and a slight zoom, as `grid_sample` takes them."""
    angle, zoom = draws.uniform(-rotation_degrees, rotation_degrees).deg2rad(), draws.uniform(0.98, 1.02)
    across, down = (draws.uniform(-_SHIFT_PIXELS, _SHIFT_PIXELS, 2) * 2 / SIZE).unbind(1)
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    matrices = torch.stack([cos, -sin, across, sin, cos, down], dim=1).view(-1, 2, 3)
    return F.affine_grid(matrices, [len(matrices), 1, SIZE, SIZE], align_corners=False)


def warp_images(images: Tensor, grid: Tensor) -> Tensor:
    """(B, frames, H, W). An example's frames move together."""
    return F.grid_sample(images.float(), grid, align_corners=False)


def warp_masks(labels: Tensor, grid: Tensor, classes: int) -> Tensor:
    """Labels (B, H, W) -> one-hot (B, classes, H, W)."""
    warped = F.grid_sample(labels[:, None].float(), grid, mode="nearest", align_corners=False)
    return (warped == torch.arange(classes, device=labels.device)[:, None, None]).float()


def vary_intensity(images: Tensor, draws: Draws) -> Tensor:
    contrasted = torch.lerp(images.mean((2, 3), keepdim=True), images, draws.uniform(0.95, 1.05, 1, 1, 1))
    return contrasted + draws.uniform(-0.025, 0.025, 1, 1, 1) + 0.02 * draws.normal(*images.shape[1:])
