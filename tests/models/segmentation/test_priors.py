"""What masks say of a data set, and what augmentation then does."""

import json

import numpy as np
import pytest
import torch

from medsweep_datasets import Shards
from medsweep_datasets.scans.prepare import prepare
from medsweep_models import Replicas
from medsweep_models.segmentation.augmentation import Augmentation, warp_masks
from medsweep_models.segmentation.priors import Priors, priors_of
from medsweep_models.segmentation.slices import box_of
from medsweep_models.training.step_draws import Draws
from tests.own_scans import save


def priors(folder, second_class, names=None):
    """Class 1 is one block in the slice's first half."""
    for number in range(6):
        mask = np.zeros((40, 40, 3), np.uint8)
        mask[6:14, 16:24] = 1
        for block in second_class(number):
            mask[block] = 2
        save(folder / f"raw/case{number}.nii", mask + np.float32(number))
        save(folder / f"raw/case{number}_mask.nii", mask)
    if names:
        (folder / "raw/dataset.json").write_text(json.dumps({"labels": dict(enumerate(["background", *names]))}))
    prepare(folder / "raw", folder / "shards")
    return priors_of(Shards(folder / "shards"), 4)


@pytest.mark.parametrize(
    ("second_class", "names", "expected"),
    [
        (lambda n: [np.s_[25:33, 17:25]], None, Priors((1, 2), (1, 2), is_sided=True, may_turn=False)),
        (lambda n: [np.s_[14:34, 16:24]], None, Priors((1, 2), (1, 2), is_sided=False, may_turn=False)),
        (
            lambda n: [np.s_[14:34, 16:24]],
            ["Left lobe", "Right lobe"],
            Priors((1, 2), (1, 2), is_sided=True, may_turn=False),
        ),
        (lambda n: [np.s_[20:22, 2:4], np.s_[30:32, 2:4]], None, Priors((1, 2), (1,), is_sided=False, may_turn=False)),
        (lambda n: [np.s_[20:22, 2:4]] * (n % 2), None, Priors((1,), (1,), is_sided=False, may_turn=False)),
        (lambda n: [np.s_[25:33, 17:25]], ["Myocardium", "RV"], Priors((1, 2), (1, 2), is_sided=False, may_turn=True)),
    ],
    ids=["two kidneys", "neighbours", "named sides", "two pieces", "sometimes absent", "a heart"],
)
def test_priors(tmp_path, second_class, names, expected):
    assert priors(tmp_path, second_class, names) == expected


@pytest.mark.parametrize(
    ("strength", "may_turn", "orientations"), [("strong", True, 8), ("strong", False, 1), ("paper", True, 1)]
)
def test_most_patches_lie_on_the_foreground_and_only_strong_ones_turn(strength, may_turn, orientations):
    labels = torch.zeros(200, 192, 192, dtype=torch.uint8)
    labels[:, 40:50, 130:140], labels[:, 60:70, 130:140], labels[:, 40:50, 150:160] = 1, 2, 3
    draws = Draws.of_step(0, 0, len(labels), Replicas(), torch.device("cpu"))
    boxes = torch.tensor(box_of(labels[:1].numpy())).expand(len(labels), 2, 2)
    masks = warp_masks(labels, Augmentation(192, 96, strength, 0, may_turn).grid(draws, boxes), 4)[:, 1:].numpy()
    whole = masks[(masks.sum((2, 3)) > 50).all(1)]
    assert 0.8 < len(whole) / len(masks) < 0.95
    centres = np.array([[np.argwhere(plane).mean(0) for plane in mask] for mask in whole])
    arms = centres[:, 1:] - centres[:, :1]
    nearest_axes = np.rint(arms / np.linalg.norm(arms, axis=-1, keepdims=True))
    assert len({arm.astype(int).tobytes() for arm in nearest_axes if np.abs(arm).sum() == 2}) == orientations
