"""Weak-to-strong consistency, after UniMatch (Yang et al., CVPR 2023).

Confident predictions on an unlabelled slice label two strongly changed views of it, and a pass with half of the
encoder's channels dropped. The weak view is the unlabelled batch itself.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from medsweep_models.segmentation.batch_dice import batch_dice_loss
from medsweep_models.training.step_draws import Draws

CONFIDENCE = 0.95
_BLUR_RADIUS = 6


def strong_views(weak: Tensor, draws: Draws, features: int) -> dict[str, Tensor]:
    """Each view with the box that it took from the batch's previous slice, and the dropout's gains."""
    views = {"gains": 2.0 * (draws.uniform(0, 1, features) < 0.5)}
    for name in ("first", "second"):
        changed, box = _blur(_jitter(weak, draws), draws), _box(weak, draws)
        views[f"{name}_view"], views[f"{name}_box"] = torch.where(box, changed.roll(1, 0), changed), box
    return views


def consistency_loss(segment: Callable[..., Tensor], predicted: Tensor, batch: dict[str, Tensor]) -> Tensor:
    """¼·L_first + ¼·L_second + ½·L_dropout"""
    loss = _dice_on_confident(segment(batch["unlabelled"], batch["gains"]), predicted) / 2
    for name in ("first", "second"):
        pasted = torch.where(batch[f"{name}_box"], predicted.roll(1, 0), predicted)
        loss = loss + _dice_on_confident(segment(batch[f"{name}_view"]), pasted) / 4
    return loss


def _dice_on_confident(logits: Tensor, predicted: Tensor) -> Tensor:
    labels = (predicted >= CONFIDENCE).float()  # one-hot, or empty where unsure
    kept = logits.softmax(1) * labels.sum(1, keepdim=True)
    return batch_dice_loss(kept, labels, epsilon=1e-6)


def _jitter(x: Tensor, draws: Draws) -> Tensor:
    """Brightness scales from the darkest pixel, since a scaled image's zero is its median."""
    brightness, contrast = (draws.uniform(0.5, 1.5, 1, 1, 1) for _ in range(2))
    brighter = torch.lerp(x.amin((2, 3), keepdim=True), x, brightness)
    return torch.where(draws.chance(0.8), torch.lerp(brighter.mean((2, 3), keepdim=True), brighter, contrast), x)


def _blur(x: Tensor, draws: Draws) -> Tensor:
    offsets = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, device=x.device)
    kernels = (-((offsets / draws.uniform(0.1, 2, 1, 1, 1)) ** 2) / 2).softmax(-1)
    blurred = F.pad(x.transpose(0, 1), [_BLUR_RADIUS] * 4, mode="replicate")
    for kernel in (kernels, kernels.mT):
        blurred = F.conv2d(blurred, kernel, groups=len(x))
    return torch.where(draws.chance(0.5), blurred.transpose(0, 1), x)


def _box(x: Tensor, draws: Draws) -> Tensor:
    """For half of the slices, a box over 2 to 40% of the area."""
    area, stretch = draws.uniform(0.02, 0.4, 1, 1, 1), draws.uniform(0.4, 2.5, 1, 1, 1)
    along = (torch.arange(x.shape[-1], device=x.device) + 0.5) / x.shape[-1]
    box = draws.chance(0.5)
    for position, side in ((along, (area * stretch).sqrt()), (along[:, None], (area / stretch).sqrt())):
        start = draws.uniform(0, 1, 1, 1, 1) * (1 - side)
        box = box & (position >= start) & (position < start + side)
    return box
