"""Finding the heart in a whole slice, with the segmenter itself. Registered models embed this file."""

import numpy as np
from scipy import ndimage

from medsweep_datasets.scans.preprocessing import Resampler, View, whole_side
from medsweep_models.segmentation.orientation import ORIENTATIONS, Network, in_orientation

WIDEST_SEARCH = 768  # pixels


def with_dark_air(volume: np.ndarray) -> np.ndarray:
    """Where air is not 0, blank corners or slices would set the scale's zero and turn it grey. They become air."""
    least = volume.min()
    if not (scanned := volume[volume > least]).size:
        return volume
    air, bright = np.percentile(scanned, [0.5, 99.5])
    return np.maximum(volume, air) if 0.02 < (air - least) / (bright - least) < 0.3 else volume


def heart_offset(network: Network, volume: np.ndarray, spacing: np.ndarray, view: View) -> tuple[int, int]:
    """The heart's centre, in the view's pixels from the slice's. The slice's own, if there is no trace of a heart.

    Eight of the middle slices vote, each in another orientation. The heart is the region that has most of its rarest
    class, since a stomach or a vessel can pass for one class but hardly for all. Votes count squared, so that a wide,
    faint region does not beat a sure one.
    """
    side = min(whole_side(max(volume.shape[:2] * spacing[:2]) / view.pixel_mm), WIDEST_SEARCH)
    slices, _ = Resampler(volume.shape, spacing, view, side).image_in(volume, is_around_heart=False)
    middle = np.linspace(0.25, 0.75, ORIENTATIONS) * (len(slices) - 1)
    votes = np.mean([in_orientation(network, slices[[round(at)]], turn)[0, 1:] for turn, at in enumerate(middle)], 0)
    heat = votes.sum(0)
    regions, count = ndimage.label(heat > heat.max() / 4)
    if not count:
        return 0, 0
    rarest = np.min([np.bincount(regions.ravel(), one.ravel() ** 2)[1:] for one in votes], axis=0)
    rows, columns = ndimage.find_objects(regions)[rarest.argmax()]
    return (rows.start + rows.stop - side) // 2, (columns.start + columns.stop - side) // 2
