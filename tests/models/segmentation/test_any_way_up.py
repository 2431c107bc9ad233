"""The wrapper, around networks whose right answers are known."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

from medsweep_datasets.cardiac.patients import GROUPS, VIEWS
from medsweep_models.metrics.dice import volume_dice
from medsweep_models.segmentation import orientation
from medsweep_models.segmentation.cleaning import without_doubtful_base
from medsweep_models.segmentation.wrapper import Segmenter

SPACING = np.array([1.5, 1.5, 10])
BRIGHTNESS = np.array([0, 300, 600, 900])


def heart(shape=(150, 170, 4), centre=(70, 90), scale=1):
    x, y, _ = (np.indices(shape) - np.reshape([*centre, 0], (3, 1, 1, 1))) / scale
    mask = np.select([np.hypot(x, y) < 14, np.hypot(x, y) < 22, np.hypot(x + 22, y + 8) < 18], [3, 2, 1])
    return BRIGHTNESS[mask] + np.random.default_rng(0).normal(0, 5, shape), mask


def by_brightness(x):
    places = np.rint(3 * x[:, 0] / x.max()).astype(int).clip(0, 3)
    return np.moveaxis(np.eye(4, dtype=np.float32)[places], -1, 1)


def one_way_only(x):
    """It finds the right ventricle only at lower coordinates than the left one, on both axes and most on the first."""
    found = by_brightness(x)
    for one in found:
        if one[1].any() and one[3].any():
            first, second = np.subtract(ndimage.center_of_mass(one[3]), ndimage.center_of_mass(one[1]))
            if not first > second > 0:
                one[0], one[1] = one[0] + one[1], 0
    return found


def segmenter(network, grid="heart", **changes):
    settings = {"view": VIEWS[grid].stored(), "groups": GROUPS, "needs_pathology": False, "pixel_range_mm": [0.5, 5]}
    settings |= {"landmarks": [1, 2, 3], "organs": [1, 2, 3], "is_sided": False, "trained_on_all_orientations": False}
    settings["right_ventricle"] = 1
    return Segmenter(network, settings | changes, lambda x, code: np.concatenate([x, network(x)], axis=1))


def worst_dice(mask, truth):
    return min(volume_dice(mask == label, truth == label) for label in (1, 2, 3))


@pytest.mark.parametrize("most_values", [2**22, 1], ids=["small", "large"])
def test_a_network_that_knows_one_orientation_gives_one_right_mask_in_all_48(monkeypatch, most_values):
    monkeypatch.setattr(orientation, "_MOST_VALUES", most_values)
    (image, truth), model = heart(), segmenter(one_way_only)
    masks = []
    for order, steps in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        flip = tuple(slice(None, None, step) for step in steps)
        mask = model.predict({"image": image.transpose(order)[flip], "spacing": SPACING[list(order)]})["mask"]
        masks.append(mask[flip].transpose(np.argsort(order)))
    assert worst_dice(masks[0], truth) > 0.99
    assert all(np.array_equal(mask, masks[0]) for mask in masks)


def test_synthesis_runs_in_the_orientation_that_the_network_knows():
    image, truth = (array[::-1].transpose(2, 1, 0) for array in heart())
    beat = segmenter(one_way_only).synthesise(image, SPACING[::-1], [0, 1])
    assert worst_dice(beat["mask"][..., 1], truth) > 0.99
    np.testing.assert_allclose(beat["image"][..., 0], image, atol=20)


@pytest.mark.parametrize(
    "where",
    [{"shape": (400, 420, 3), "centre": (60, 370)}, {"shape": (220, 220, 3), "centre": (120, 110), "scale": 2.4}],
)
def test_a_heart_is_found_in_a_corner_and_a_wide_one_is_not_cut(where):
    image, truth = heart(**where)
    assert worst_dice(segmenter(by_brightness).predict({"image": image, "spacing": SPACING})["mask"], truth) > 0.99


def test_a_larger_region_of_one_class_is_not_taken_for_the_heart_and_strays_are_removed():
    image, truth = heart((400, 420, 3), (60, 370))
    image[250:350, 50:150] = image[100:104, 400:404] = BRIGHTNESS[3]
    mask = segmenter(by_brightness).predict({"image": image, "spacing": SPACING})["mask"]
    assert not mask[truth == 0].any()
    assert worst_dice(mask, truth) > 0.99


def test_padding_and_blank_slices_do_not_change_what_the_network_sees():
    seen = []
    model = segmenter(lambda x: seen.append(x) or by_brightness(x))
    image = heart()[0].clip(0) + 100  # air is not 0, as on many scanners
    plain = model.predict({"image": image, "spacing": SPACING})["mask"]
    padding, calls = [(40, 0), (3, 200), (0, 0)], len(seen)
    padded = model.predict({"image": np.pad(image, padding), "spacing": SPACING})["mask"]
    np.testing.assert_array_equal(padded, np.pad(plain, padding))
    assert all(map(np.array_equal, seen[:calls], seen[calls:]))
    model.predict({"image": np.pad(image, [(0, 0), (0, 0), (1, 1)]), "spacing": SPACING})
    assert np.median(seen[-1][2]) < 0.01


def test_mirror_image_classes_are_never_turned():
    image, truth = heart()
    model = segmenter(one_way_only, is_sided=True)
    upright, mirrored = (model.predict({"image": own, "spacing": SPACING})["mask"] for own in (image, image[::-1]))
    assert worst_dice(upright, truth) > 0.99
    assert not (mirrored == 1).any()


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("top", "sureness", "kept"),
    [(60, (0.7, 0.7), [0, 50]), (60, (0.865, 0.7), [30, 50]), (60, (0.96, 0.7), [60, 50]), (10, (0.7, 0.7), [0, 0])],
)
def test_the_right_ventricle_fades_at_a_doubtful_base_and_keeps_a_doubtful_apex(step, top, sureness, kept):
    widths, means = np.array([0, top, 50, 40, 30, 20, 10]), np.array([0, *sureness, 0.6, 0.9, 0.9, 0.6])
    ventricle = (np.arange(60) < widths[:, None]) * (means[:, None] + np.linspace(-0.01, 0.01, 60))
    probabilities = np.stack([1 - ventricle, ventricle], axis=1)[::step, :, None]
    assert without_doubtful_base(probabilities, 1).argmax(1).sum((1, 2))[::step].tolist() == [0, *kept, 40, 30, 20, 10]
