"""A miss counts against a score, and another data set's classes are matched with the model's."""

import json
import math

import numpy as np
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.cardiac.patients import read_patients
from medsweep_datasets.scans.prepare import prepare
from medsweep_models.segmentation import external
from medsweep_models.segmentation.classes import match_classes
from medsweep_models.segmentation.scores import ScoredVolume, patient_scores
from tests import own_scans
from tests.own_scans import DISC, SQUARE, segmenter

ACDC = {1: "rv", 2: "myo", 3: "lv"}


def test_a_missed_ventricle_gets_the_worst_distance_and_ejection_fraction(cardiac_data):
    (patient,) = read_patients(cardiac_data, "test")
    ed, es = patient.original_masks
    found, missed = (
        patient_scores(
            [ScoredVolume(*pair, patient.spacing) for pair in zip(masks, (ed, es), strict=True)], cardiac_data
        )
        for masks in ([ed, es], [np.where(ed == 1, 0, ed), es])
    )
    diagonal = math.hypot(*(patient.original_masks.shape[1:] * patient.spacing))
    assert (found["hd95_rv_mm"] < 2, found["rv_ef_pct_error"] < 2, found["hd95_undefined"]) == (True, True, 0)
    assert missed["hd95_rv_mm"] == pytest.approx(diagonal / 2, abs=1)
    assert (missed["rv_ef_pct_error"], missed["hd95_undefined"]) == (100, 1)
    assert missed["lv_ef_pct_error"] == found["lv_ef_pct_error"]


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    raw = own_scans.write(tmp_path_factory.mktemp("named") / "raw")
    (raw / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "Disc": DISC, "Square": SQUARE}}))
    prepare(raw, raw.parent / "shards")
    return Shards(raw.parent / "shards")


@pytest.mark.parametrize("model", [segmenter(), segmenter(SQUARE, DISC), segmenter(2, 1)])
def test_named_classes_score_the_same_in_any_order(named, model):
    assert external.score(model, named, "test")["model"].metrics == {"dice": 1, "dice_disc": 1, "dice_square": 1}


def test_classes_without_names_go_by_number_unless_the_masks_show_another_order(named, scans_data):
    assert external.score(segmenter(), scans_data, "test")["model"].metrics["dice"] == 1
    assert external.score(segmenter(names=("label_7", "label_300")), named, "test")["model"].metrics["dice"] == 1
    with pytest.raises(InputError, match="most of its label 7 is what this model calls 300 disc"):
        external.score(segmenter(SQUARE, DISC), scans_data, "test")


def test_evaluate_turns_the_data_to_the_models_axes(scans_data):
    model, seen = segmenter(), []
    plain, model.settings["axes"] = model.predict, "ALS"
    model.predict = lambda scan: seen.append(scan["image"]) or plain(scan)
    assert external.score(model, scans_data, "test")["model"].metrics["dice"] == 1
    image, _ = own_scans.scan(int(scans_data.manifest.splits["test"][0][-3:]))
    np.testing.assert_array_equal(seen, [image[::-1].swapaxes(0, 1)])


def test_shards_of_another_channel_than_the_models_are_refused(tmp_path):
    raw = own_scans.write(tmp_path / "raw", "imagesTr/case_{}_0001.nii", "labelsTr/case_{}.nii")
    prepare(raw, tmp_path / "shards", channel=1)
    model = segmenter()
    model.settings |= {"channel": 0, "channels": 2}
    with pytest.raises(InputError, match="again with --channel 0"):
        external.score(model, Shards(tmp_path / "shards"), "test")


@pytest.mark.parametrize(
    "names", ["lv myo rv", "lvbp lvm rv", "left_ventricle myocardium right_ventricle", "lv_cavity lv_myocardium rv"]
)
def test_a_hearts_classes_are_known_by_their_usual_names(names):
    assert match_classes(ACDC, dict(enumerate(names.split(), 1))) == {1: 3, 2: 2, 3: 1}


@pytest.mark.parametrize("classes", [{1: "liver"}, {4: "label_4"}, {1: "lv", 3: "label_3"}])
def test_a_class_that_has_none_of_the_models_to_itself_is_refused(classes):
    with pytest.raises(InputError, match=r"classes are 1 rv, 2 myo, 3 lv, .* dataset\.json"):
        match_classes(ACDC, classes)
