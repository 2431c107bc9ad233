"""Cutting a patch from each slice and changing it at random, on the device."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from medsweep_models.training.step_draws import Draws

Strength = Literal["paper", "strong"]

_SHIFT_PIXELS = 10
_ANYWHERE = 0.15  # of the patches of a wider field, so that a model learns what the rest of a slice looks like
_ANY_ANGLE = 0.2
_ZOOM = 1.25
_ELASTIC = 0.12  # of a patch's half side


@dataclass(frozen=True)
class Augmentation:
    """From slices of `field` pixels a side to patches of `patch`."""

    field: int
    patch: int
    strength: Strength
    rotation_degrees: float
    may_turn: bool

    @property
    def turns(self) -> bool:
        """Whether a model sees all eight orientations."""
        return self.strength == "strong" and self.may_turn

    def grid(self, draws: Draws, boxes: Tensor) -> Tensor:
        """Each example's patch, as `grid_sample` takes it. Most lie on its box (B, 2, 2): a centre and a half side."""
        angle = draws.uniform(-self.rotation_degrees, self.rotation_degrees).deg2rad()
        zoom = draws.uniform(0.98, 1.02) if self.strength == "paper" else _ZOOM ** draws.uniform(-1, 1)
        centre = draws.uniform(-_SHIFT_PIXELS, _SHIFT_PIXELS, 2) * 2 / self.field
        share = self.patch / self.field
        if share < 1:
            on_box = boxes[:, 0] + draws.uniform(-1, 1, 2) * (boxes[:, 1] - share).clamp(min=0)
            is_anywhere = draws.uniform(0, 1, 1) < _ANYWHERE
            centre = centre + torch.where(is_anywhere, draws.uniform(share - 1, 1 - share, 2), on_box)
        mirror = torch.ones_like(angle)
        if self.turns:
            quarters = torch.where(draws.uniform(0, 1) < _ANY_ANGLE, draws.uniform(0, 4), draws.below(4))
            angle, mirror = angle + quarters * torch.pi / 2, 1.0 - 2 * draws.below(2)
        cos, sin = share * zoom * angle.cos(), share * zoom * angle.sin()
        rows = [mirror * cos, -sin, centre[:, 0], mirror * sin, cos, centre[:, 1]]
        matrices = torch.stack(rows, dim=1).view(-1, 2, 3)
        grid = F.affine_grid(matrices, [len(matrices), 1, self.patch, self.patch], align_corners=False)
        if self.strength == "paper":
            return grid
        # An elastic deformation changes the organs' sizes relative to each other, as disease does.
        knots = share * draws.uniform(0, _ELASTIC, 1, 1, 1) * draws.normal(2, 4, 4)
        return grid + F.interpolate(knots, self.patch, mode="bicubic", align_corners=True).movedim(1, -1)

    def vary_intensity(self, images: Tensor, draws: Draws) -> Tensor:
        if self.strength == "paper":
            contrasted = torch.lerp(images.mean((2, 3), keepdim=True), images, draws.uniform(0.95, 1.05, 1, 1, 1))
            return contrasted + draws.uniform(-0.025, 0.025, 1, 1, 1) + 0.02 * draws.normal(*images.shape[1:])
        darkest, brightest = images.amin((1, 2, 3), keepdim=True), images.amax((1, 2, 3), keepdim=True)
        span = (brightest - darkest).clamp(min=1e-6)
        gamma, gain = (1.5 ** draws.uniform(-1, 1, 1, 1, 1) for _ in range(2))
        shading = F.interpolate(0.15 * draws.normal(1, 3, 3), images.shape[2:], mode="bilinear", align_corners=True)
        noise = draws.uniform(0, 0.05, 1, 1, 1) * draws.normal(*images.shape[1:])
        return darkest + span * gain * (((images - darkest) / span) ** gamma * shading.exp() + noise)


def warp_images(images: Tensor, grid: Tensor) -> Tensor:
    """(B, frames, H, W). An example's frames move together."""
    return F.grid_sample(images.float(), grid, align_corners=False)


def warp_masks(labels: Tensor, grid: Tensor, classes: int) -> Tensor:
    """Labels (B, H, W) -> one-hot (B, classes, H, W)."""
    warped = F.grid_sample(labels[:, None].float(), grid, mode="nearest", align_corners=False)
    return (warped == torch.arange(classes, device=labels.device)[:, None, None]).float()
