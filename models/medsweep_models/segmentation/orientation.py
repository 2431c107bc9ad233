"""Giving a volume the same mask whichever way up it is stored. Registered models embed this file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Network = Callable[[np.ndarray], np.ndarray]  # slices (N, side, side) -> probabilities (N, classes, side, side)

ORIENTATIONS = 8  # four quarter turns, each also mirrored
_AGREEMENT = 0.9  # the Dice with the best orientation's mask from which another is averaged with it
_TRIED_PIXELS = 2**19  # of a volume, in every orientation


@dataclass(frozen=True)
class Pose:
    """An order of a volume's three axes, and those that are then reversed."""

    order: Sequence[int]
    reversed_axes: tuple[int, ...] = ()

    @classmethod
    def by_content(cls, volume: np.ndarray, order: Sequence[int]) -> "Pose":
        """Turns every copy of a volume into one array. It has no anatomical meaning. The slice axis stays last."""
        weights = volume.astype(np.float64) - volume.min()
        leans = []
        for axis, length in enumerate(volume.shape):
            profile = weights.sum(tuple(other for other in range(3) if other != axis))
            leans.append(float(profile @ (np.arange(length) - (length - 1) / 2)))
        order = [*sorted(order[:2], key=lambda axis: (volume.shape[axis], abs(leans[axis]))), order[2]]
        return cls(order, tuple(place for place, axis in enumerate(order) if leans[axis] < 0))

    def apply(self, volume: np.ndarray) -> np.ndarray:
        return np.flip(volume.transpose(self.order), self.reversed_axes)

    def undo(self, volume: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.flip(volume, self.reversed_axes).transpose(np.argsort(self.order)))


def in_orientation(network: Network, slices: np.ndarray, orientation: int) -> np.ndarray:
    """The network's output for the turned slices, turned back."""
    quarters, step = orientation % 4, -1 if orientation >= 4 else 1
    output = network(np.rot90(slices[..., ::step], quarters, (-2, -1)))
    return np.rot90(output, -quarters, (-2, -1))[..., ::step]


def any_way_up(
    network: Network, slices: np.ndarray, landmarks: Sequence[int], trained_on_all: bool
) -> tuple[np.ndarray, int]:
    """Probabilities, and the orientation that gave the best ones.

    A network that trained on all orientations is averaged over them. Any other gets most of them wrong, so it is
    averaged over the one that shows the `landmarks` best, and those that agree with that one. A large volume has time
    for only one orientation, which is chosen on the slices that hold the most.
    """
    first, tried = network(slices), np.arange(len(slices))
    if slices.size > _TRIED_PIXELS and len(slices) > 3:
        if trained_on_all:
            return first, 0
        count = max(3, _TRIED_PIXELS // slices[0].size)
        tried = tried[:count] + np.convolve(first[:, 0].sum((1, 2)), np.ones(count), "valid").argmin()
    found = [first[tried], *(in_orientation(network, slices[tried], turn) for turn in range(1, ORIENTATIONS))]
    best = int(np.argmax([_coherence(one[:, list(landmarks) or slice(1, None)]) for one in found]))
    if len(tried) < len(slices):
        return in_orientation(network, slices, best) if best else first, best
    # Where no class is sure to be there, as with lesions, choosing would favour an orientation that makes one up.
    if landmarks and not trained_on_all:
        masks = [one.argmax(1) for one in found]
        found = [one for one, mask in zip(found, masks, strict=True) if _agree(mask, masks[best])]
    return sum(found[1:], found[0]) / len(found), best


def _coherence(probabilities: np.ndarray) -> float:
    """The classes' mean soft Dice between neighbouring slices: low for one that is missed, scattered or in doubt."""
    upper, lower = (probabilities[1:], probabilities[:-1]) if len(probabilities) > 1 else (probabilities,) * 2
    shared, total = (one.sum((0, 2, 3), np.float64) for one in (upper * lower, upper + lower))
    return float((2 * shared / (total + 1)).mean())


def _agree(mask: np.ndarray, other: np.ndarray) -> bool:
    shared = np.count_nonzero((mask == other) & (mask > 0))
    return bool(2 * shared >= _AGREEMENT * (np.count_nonzero(mask) + np.count_nonzero(other)))
