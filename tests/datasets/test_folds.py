from dataclasses import replace

import numpy as np
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.cardiac.patients import read_patients
from medsweep_datasets.folds import fold_of
from medsweep_datasets.icu.stays import load_stays
from medsweep_datasets.scans.preprocessing import Resampler
from medsweep_datasets.scans.stacks import read_stacks, view_of
from tests import hospital

POOLED = ("train", "validation")


@pytest.fixture(scope="module")
def two_stays_each(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    hospital.prepared(folder, hospital.hospital(), label="sepsis", admission="admitted")
    return Shards(folder / "shards")


def stays_by_patient(data, splits=POOLED):
    found = {}
    for stays in (load_stays(data, split) for split in splits):
        for number, (start, length) in enumerate(zip(stays.starts, stays.lengths, strict=True)):
            parts = (stays.inputs(np.arange(start, start + length)), stays.labels[number])
            found.setdefault(stays.ids[number], []).append([part.tobytes() for part in parts])
    return found


@pytest.mark.parametrize("name", ["icu_data", "two_stays_each"])
def test_each_patient_is_held_out_once_with_all_their_stays_unchanged(request, name):
    data = request.getfixturevalue(name)
    whole, folds = stays_by_patient(data), [fold_of(data, number, 4) for number in range(4)]
    assert sorted(id for fold in folds for id in fold.manifest.splits["validation"]) == sorted(whole)
    for fold in folds:
        assert stays_by_patient(fold) == whole
        assert list(stays_by_patient(fold, ["validation"])) == fold.manifest.splits["validation"]
        for count in ("stays", "steps", "events"):
            assert len({sum(one.manifest.counts[split][count] for split in POOLED) for one in (fold, data)}) == 1
        with pytest.raises(InputError, match="no test split"):
            load_stays(fold, "test")
    assert np.ptp([fold.manifest.counts["validation"]["events"] for fold in folds]) <= 1


def test_copies_share_a_fold(hirid_folder):
    data = Shards(hirid_folder)
    copies = data.manifest.splits["train"][:5]
    data.manifest = replace(data.manifest, fingerprints={patient: ["same"] for patient in copies})
    held_out = [len({*copies} & {*fold_of(data, number, 3).manifest.splits["validation"]}) for number in range(3)]
    assert sorted(held_out) == [0, 0, 5]


def test_hearts_change_places(cardiac_data):
    def hearts(data, split):
        return [patient.original_images.tobytes() for patient in read_patients(data, split)]

    held_out = [hearts(fold_of(cardiac_data, number, 2), "validation")[0] for number in range(2)]
    assert sorted(held_out) == sorted(hearts(cardiac_data, "train") + hearts(cardiac_data, "validation"))
    with pytest.raises(InputError, match="2 patients to hold out, too few for 3 folds"):
        fold_of(cardiac_data, 0, 3)


def test_every_held_out_scan_can_be_scored_and_labelled_patients_come_first(scans_data):
    for fold in (fold_of(scans_data, number, 2) for number in range(2)):
        for stack in (stack for stacks in read_stacks(fold, "validation") for stack in stacks):
            resampler = Resampler(stack.original_masks.shape[1:], stack.spacing, view_of(fold))
            assert stack.masks.any() and (resampler.mask_in(stack.original_masks[0]) == stack.masks[0]).all()
        training, counts = list(read_stacks(fold, "train")), fold.manifest.counts["train"]
        has_masks = [any(len(stack.labelled) for stack in stacks) for stacks in training]
        assert has_masks == [place < counts["with masks"] for place in range(counts["patients"])]
        assert counts["all slices"] == sum(np.prod(stack.frames.shape[:2]) for stacks in training for stack in stacks)


def test_image_series_have_no_folds(image_data):
    with pytest.raises(InputError, match="Folds are of patients"):
        fold_of(image_data, 0, 2)
