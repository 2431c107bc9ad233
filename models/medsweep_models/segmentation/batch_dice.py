"""The Dice loss of each class over a whole batch, which an empty slice cannot pin."""

from torch import Tensor


def batch_dice_loss(a: Tensor, b: Tensor, epsilon: float) -> Tensor:
    """Of (B, channels, H, W): the channels' mean of 1 - (2·Σab + ε) / (Σa + Σb + ε), summed over all their pixels."""
    axes = (0, 2, 3)
    return 1 - ((2 * (a * b).sum(axes) + epsilon) / (a.sum(axes) + b.sum(axes) + epsilon)).mean()
