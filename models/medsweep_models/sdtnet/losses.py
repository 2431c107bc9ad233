"""The loss terms, in float32. Probabilities and one-hot masks are (B, classes, H, W), with background first."""

from torch import Tensor

from medsweep_models.segmentation.batch_dice import batch_dice_loss

_EPSILON = 1e-12


def dice_loss(a: Tensor, b: Tensor) -> Tensor:
    """The batch's mean of 1 - (2·Σab + ε) / (Σa + Σb + ε), summed over a slice's pixels and channels."""
    axes = (1, 2, 3)
    return 1 - ((2 * (a * b).sum(axes) + _EPSILON) / (a.sum(axes) + b.sum(axes) + _EPSILON)).mean()


def weighted_cross_entropy(log_probabilities: Tensor, masks: Tensor) -> Tensor:
    """-(1/N)·Σ_pixels (N / n_c)·ln p_c, which is the sum over the batch's classes of each one's mean."""
    axes = (0, 2, 3)
    return -((log_probabilities * masks).sum(axes) / masks.sum(axes).clamp(min=1)).sum()


def supervised_terms(logits: Tensor, masks: Tensor) -> dict[str, Tensor]:
    log_probabilities = logits.log_softmax(1)
    dice = dice_loss(log_probabilities[:, 1:].exp(), masks[:, 1:])
    cross_entropy = weighted_cross_entropy(log_probabilities, masks)
    return {"dice_loss": dice, "cross_entropy": cross_entropy, "supervised": dice + 0.1 * cross_entropy}


def batch_terms(logits: Tensor, masks: Tensor) -> dict[str, Tensor]:
    """Unlike the paper's terms, these charge a false positive in full, also on a slice that has no foreground."""
    log_probabilities = logits.log_softmax(1)
    dice = batch_dice_loss(log_probabilities[:, 1:].exp(), masks[:, 1:], epsilon=1)
    cross_entropy = -(log_probabilities * masks).sum(1).mean()
    return {"dice_loss": dice, "cross_entropy": cross_entropy, "supervised": dice + cross_entropy}


def kl_to_standard_normal(mean: Tensor, log_variance: Tensor) -> Tensor:
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2


def adversarial_loss(predicted_scores: Tensor) -> Tensor:
    return (predicted_scores - 1).square().mean() / 2


def discriminator_loss(real_scores: Tensor, predicted_scores: Tensor) -> Tensor:
    return adversarial_loss(real_scores) + predicted_scores.square().mean() / 2
