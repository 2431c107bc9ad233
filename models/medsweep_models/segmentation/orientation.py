"""Giving a volume the same mask whichever way up it is stored. Registered models embed this file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from medsweep_datasets.scans.preprocessing import within_padding

Network = Callable[[np.ndarray], np.ndarray]  # slices (N, side, side) -> probabilities (N, classes, side, side)

ORIENTATIONS = 8  # four quarter turns, each also mirrored
_AGREEMENT = 0.9  # the Dice with the best orientation's mask from which another is averaged with it
_MOST_VALUES = 2**22
_JUDGED_SLICES = 4


@dataclass(frozen=True)
class Pose:
    """An order of a volume's three axes, the rows and columns that are then kept, and the axes that are reversed."""

    order: Sequence[int]
    kept: tuple[slice, slice] = (slice(None), slice(None))
    reversed_axes: tuple[int, ...] = ()

    @classmethod
    def by_content(cls, volume: np.ndarray, order: Sequence[int], drops_padding: bool) -> "Pose":
        """Turns every copy of a volume into one array. It has no anatomical meaning. The slice axis stays last."""
        volume = volume.transpose(order)
        kept = within_padding(volume) if drops_padding else cls.kept
        weights = volume[kept].astype(np.float64) - volume.min()
        leans = []
        for axis, length in enumerate(weights.shape):
            profile = weights.sum(tuple(other for other in range(3) if other != axis))
            leans.append(float(profile @ (np.arange(length) - (length - 1) / 2)))
        first, second = sorted((0, 1), key=lambda axis: (weights.shape[axis], abs(leans[axis])))
        reversed_axes = tuple(place for place, axis in enumerate((first, second, 2)) if leans[axis] < 0)
        return cls([order[first], order[second], order[2]], (kept[first], kept[second]), reversed_axes)

    def apply(self, volume: np.ndarray) -> np.ndarray:
        return np.flip(volume.transpose(self.order)[self.kept], self.reversed_axes)

    def undo(self, posed: np.ndarray, into: np.ndarray) -> np.ndarray:
        """Write it into a volume that is stored as the first one was."""
        self.apply(into)[...] = posed
        return into


def in_orientation(network: Network, slices: np.ndarray, orientation: int) -> np.ndarray:
    """The network's output for the turned slices, turned back."""
    quarters, step = orientation % 4, -1 if orientation >= 4 else 1
    output = network(np.rot90(slices[..., ::step], quarters, (-2, -1)))
    return np.rot90(output, -quarters, (-2, -1))[..., ::step]


def is_large(slices: np.ndarray, classes: int) -> bool:
    """Whether a volume has neither the time nor the memory for all orientations."""
    return slices.size * classes > _MOST_VALUES


def averaged(
    network: Network, slices: np.ndarray, landmarks: Sequence[int], trained_on_all: bool
) -> tuple[np.ndarray, int]:
    """Probabilities, and the orientation that gave the best ones.

    A network that trained on all orientations is averaged over them. Any other gets most of them wrong, so it is
    averaged over the one that shows the `landmarks` best, and those that agree with that one.
    """
    found = [in_orientation(network, slices, turn) for turn in range(ORIENTATIONS)]
    best = int(np.argmax([_coherence(one, landmarks) for one in found]))
    # Where no class is sure to be there, as with lesions, choosing would favour an orientation that makes one up.
    if landmarks and not trained_on_all:
        masks = [one.argmax(1) for one in found]
        found = [one for one, mask in zip(found, masks, strict=True) if _agree(mask, masks[best])]
    return sum(found[1:], found[0]) / len(found), best


def best_orientation(network: Network, slices: np.ndarray, landmarks: Sequence[int]) -> int:
    """Of a large volume, judged on the few neighbouring slices that hold the most."""
    count = min(len(slices), _JUDGED_SLICES)
    backgrounds = [one[0].sum() for one in slice_by_slice(network, slices, 0)]
    judged = slices[np.convolve(backgrounds, np.ones(count), "valid").argmin() :][:count]
    found = (in_orientation(network, judged, turn) for turn in range(ORIENTATIONS))
    return int(np.argmax([_coherence(one, landmarks) for one in found]))


def slice_by_slice(network: Network, slices: np.ndarray, orientation: int) -> Iterator[np.ndarray]:
    return (in_orientation(network, one[None], orientation)[0] for one in slices)


def _coherence(probabilities: np.ndarray, landmarks: Sequence[int]) -> float:
    """The classes' mean soft Dice between neighbouring slices: low for one that is missed, scattered or in doubt."""
    found = probabilities[:, list(landmarks) or slice(1, None)]
    upper, lower = (found[1:], found[:-1]) if len(found) > 1 else (found, found)
    shared, total = (one.sum((0, 2, 3), np.float64) for one in (upper * lower, upper + lower))
    return float((2 * shared / (total + 1)).mean())


def _agree(mask: np.ndarray, other: np.ndarray) -> bool:
    shared = np.count_nonzero((mask == other) & (mask > 0))
    return bool(2 * shared >= _AGREEMENT * (np.count_nonzero(mask) + np.count_nonzero(other)))
