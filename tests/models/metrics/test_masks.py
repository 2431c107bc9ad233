import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from medsweep_models.metrics.dice import slice_dice, volume_dice
from medsweep_models.metrics.hausdorff import hd95

SPACING = np.array([1.5625, 1.25, 10])


def surface_mm(mask):
    padded = np.pad(mask, 1)
    buried = np.all([np.roll(padded, shift, axis) for axis in range(3) for shift in (1, -1)], axis=0)
    return np.argwhere(padded & ~buried) * SPACING


@pytest.mark.parametrize("seed", range(5))
def test_hd95_matches_every_pair_of_surface_voxels(seed):
    a, b = np.zeros((2, 14, 12, 6), bool)
    rng = np.random.default_rng(seed)
    a[:9, 2:], b[4:, :7, 1:] = rng.random((9, 10, 6)) < 0.9, rng.random((10, 7, 5)) < 0.8
    distances = cdist(surface_mm(a), surface_mm(b))
    assert hd95(a, b, SPACING) == pytest.approx(np.percentile([*distances.min(0), *distances.min(1)], 95))


def test_an_empty_mask_earns_nothing():
    empty, full = np.zeros((2, 2, 2), bool), np.ones((2, 2, 2), bool)
    diagonal = math.hypot(3.125, 2.5, 20)
    assert [hd95(empty, full, SPACING), hd95(full, empty, SPACING)] == pytest.approx([diagonal] * 2)
    assert math.isnan(hd95(empty, empty, SPACING))
    assert math.isnan(volume_dice(empty, empty))
    assert volume_dice(empty, full) == 0


def test_the_papers_slice_dice_pools_classes_and_gives_an_empty_slice_one():
    predicted, truth = np.array([[[1, 2, 3, 0]], [[0, 0, 0, 0]]]), np.array([[[1, 3, 3, 3]], [[0, 0, 0, 0]]])
    assert slice_dice(predicted, truth).tolist() == [4 / 7, 1]
