import json
import shutil

import numpy as np
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.scans.prepare import prepare
from medsweep_datasets.scans.preprocessing import Resampler
from medsweep_datasets.scans.stacks import classes_of, read_stacks, view_of
from tests.own_scans import DISC, SQUARE, save, scan, write

NNUNET = {"image": "imagesTr/case_{}_0000.nii.gz", "mask": "labelsTr/case_{}.nii.gz"}


@pytest.fixture
def raw(tmp_path):
    return write(tmp_path / "raw")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "shards"


def describe(root, **fields):
    (root / "dataset.json").write_text(json.dumps(fields))


def test_only_patients_with_masks_are_held_out_and_their_masks_come_back(scans_data):
    splits, view = scans_data.manifest.splits, view_of(scans_data)
    assert splits["train"][4:] == ["case_006", "case_007", "case_008"]
    assert [len(stacks[0].labelled) for stacks in read_stacks(scans_data, "train")] == [1] * 4 + [0] * 3
    assert classes_of(scans_data) == {0: "background", DISC: "label_7", SQUARE: "label_300"}
    assert (view.pixel_mm, view.size, view.field) == (0.5, 48, 48)
    (patient,), ((stack,),) = splits["test"], read_stacks(scans_data, "test")
    image, mask = scan(int(patient[-3:]))
    np.testing.assert_array_equal(stack.original_images[0], image)
    one_hot = np.moveaxis(np.eye(3)[stack.masks[0]], -1, 1)
    np.testing.assert_array_equal(Resampler(mask.shape, stack.spacing, view).mask_out(one_hot), mask)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        tuple(NNUNET.values()),
        ("deep/Task01/imagesTr/case_{}.nii", "deep/Task01/labelsTr/case_{}.nii"),
        ("masks and images/Case-{}.NII.GZ", "masks and images/CASE_{}_seg.nii.gz"),
        ("case_{}/imaging.nii.gz", "case_{}/segmentation.nii.gz"),
        ("volume-case_{}.nii", "Ground Truth/segmentation-case_{}.nii"),
    ],
)
def test_the_layout_leaves_no_trace_in_the_digest(scans_data, tmp_path, out, image, mask):
    assert prepare(write(tmp_path / "raw", image, mask), out).digest == scans_data.manifest.digest


def test_a_packed_copy_beside_the_files_is_no_second_patient(scans_data, raw, out):
    shutil.move(shutil.make_archive(raw.parent / "copy", "zip", raw), raw)
    manifest = prepare(raw, out)
    assert (manifest.digest, manifest.dropped) == (scans_data.manifest.digest, {"second copies of a scan": 9})


def test_an_image_without_its_channel_is_read_and_another_format_is_counted(scans_data, tmp_path, out):
    raw = write(tmp_path / "raw", **NNUNET)
    (raw / "imagesTr/case_008_0000.nii.gz").rename(raw / "imagesTr/case_008.nii.gz")
    (raw / "labelsTr/case_008.nrrd").write_bytes(b"NRRD0004")
    manifest = prepare(raw, out)
    assert (manifest.splits, manifest.dropped) == (scans_data.manifest.splits, {"volumes that are not NIfTI": 1})


def test_a_number_that_the_masks_have_too_is_no_channel(tmp_path, out):
    raw = write(tmp_path / "raw", "images/case_0{}.nii", "masks/case_0{}.nii")
    assert sum(map(len, prepare(raw, out).splits.values())) == 9


@pytest.mark.parametrize("in_one_file", [False, True])
def test_dataset_json_names_the_classes_and_one_channel_is_taken(tmp_path, out, in_one_file):
    raw = write(tmp_path / "raw", **NNUNET)
    for number in range(9):
        image, _ = scan(number)
        if in_one_file:
            (raw / NNUNET["image"].format(f"{number:03d}")).unlink()
            save(raw / f"imagesTr/case_{number:03d}.nii.gz", np.stack([image, -image], axis=-1))
        else:
            save(raw / f"imagesTr/case_{number:03d}_0001.nii.gz", -image)
    if in_one_file:
        describe(raw, labels={"0": "background", "7": "Left Kidney", "300": "<b>"}, modality={"0": "T1", "1": "T2"})
    else:
        describe(raw, labels={"background": 0, "Left Kidney": 7, "<b>": 300}, channel_names={"0": "T1", "1": "T2"})
    manifest = prepare(raw, out, channel=1)
    assert manifest.settings["classes"] == ["background", "left_kidney", "b"]
    ((stack,),) = read_stacks(Shards(out), "test")
    np.testing.assert_array_equal(stack.original_images[0], -scan(int(manifest.splits["test"][0][-3:]))[0])


def test_a_patients_scans_share_a_split_by_their_names(acdc_raw, out):
    manifest = prepare(acdc_raw, out)
    assert manifest.name == "scans-simulated"
    assert sorted(manifest.splits.values()) == [["patient001"], ["patient002"], ["patient003"]]
    (stacks,) = read_stacks(Shards(out), "train")
    assert [(len(stack.frames), len(stack.labelled)) for stack in stacks] == [(8, 0), (1, 1), (1, 1)]


def test_a_table_says_whose_scan_is_whose(raw, out, tmp_path):
    rows = "".join(f"P{number % 3};Case_{number:03d}.nii.gz\n" for number in range(9))
    (table := tmp_path / "patients.csv").write_text(f"\ufeffOur cohort\n\nPatient;Scan\n{rows}")
    manifest = prepare(raw, out, patients=table)
    assert {split: counts["scans"] for split, counts in manifest.counts.items()} == {
        "train": 3,
        "validation": 2,
        "test": 2,
    }
    table.write_text("scan,patient\ncase_000,A\n")
    with pytest.raises(InputError, match=r"has no row for 8 of the 9 scans.* number 2 in .* like case_#\.$"):
        prepare(raw, out, patients=table)


def test_an_empty_4d_mask_is_unlabelled_and_a_volumes_says_that_nothing_is_there(raw, out):
    cine = np.stack([scan(20)[0], scan(23)[0]], axis=-1)
    save(raw / "images/case_020.nii.gz", cine)
    save(raw / "masks/case_020.nii.gz", np.zeros(cine.shape, np.uint8))
    save(raw / "masks/case_006.nii.gz", 0 * scan(6)[1])
    manifest, data = prepare(raw, out), Shards(out)
    labelled = {
        patient: len(stacks[0].labelled)
        for split, patients in manifest.splits.items()
        for patient, stacks in zip(patients, read_stacks(data, split), strict=True)
    }
    assert (labelled["case_020"], labelled["case_006"]) == (0, 1)
    assert manifest.splits["train"][-1] == "case_020"
    assert manifest.dropped == {"4D masks with no labelled frame": 1}


def test_a_field_that_cuts_masks_off_says_so(raw, out):
    assert "6 masks reach beyond that. A larger --field-mm takes them in." in prepare(raw, out, field_mm=8).notes


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda raw: shutil.rmtree(raw / "masks"), "There is no mask"),
        (lambda raw: (raw / "images/case_001.nii.gz").unlink(), "case_001.nii.gz is a mask and has no image"),
        (lambda raw: save(raw / "masks/case_001.nii.gz", scan(1)[1][:-1]), "must share one grid"),
        (lambda raw: save(raw / "masks/case_001.nii.gz", scan(1)[1] / 2), "holds the value 3.5"),
        (lambda raw: save(raw / "masks/case_001.nii.gz", scan(1)[1], (-0.5, 0.5, 3)), "runs along LAS"),
        (lambda raw: save(raw / "masks/case_001.nii.gz", scan(1)[1], (0.6, 0.6, 3)), "another spacing or origin"),
        (lambda raw: save(raw / "images/case_008.nii.gz", scan(8)[0], (0.5, 0.5, 3000)), "slices lie 3000 mm"),
        (lambda raw: save(raw / "images/case_008.nii.gz", scan(8)[0], (0.5, 0.5, 1e-20)), "slices lie 1e-20 mm"),
        (lambda raw: save(raw / "images/case_008.nii.gz", scan(8)[0], (1, 1, 1)), "case_008.* 1 mm and no position"),
        (lambda raw: save(raw / "images/case_008.nii.gz", scan(8)[0] * np.nan), "not finite"),
        (lambda raw: save(raw / "images/case_008.nii", scan(9)[0]), "stand for the same scan, and differ"),
        (lambda raw: describe(raw, labels={"background": 0, "disc": 7}), "holds the label 300, which .* lacks"),
        (lambda raw: (raw / "dataset.json").write_text("{"), "dataset.json is not JSON"),
        (lambda raw: [(raw / f"masks/case_00{n}.nii.gz").unlink() for n in range(4)], "and there are 2"),
    ],
)
def test_bad_files_are_named_and_nothing_is_written(raw, out, spoil, message):
    spoil(raw)
    with pytest.raises(InputError, match=message):
        prepare(raw, out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("side", "pixel_mm", "flags", "planned"),
    [
        (51, 1.0, {}, (1.0, 64, 64)),
        (512, 0.8, {}, (0.8, 256, 512)),
        (512, 0.8, {"pixel_mm": 3.2}, (3.2, 128, 128)),
        (512, 0.8, {"field_mm": 96}, (0.75, 128, 128)),
        (2048, 0.25, {}, (0.5, 256, 1024)),
    ],
)
def test_the_plan_neither_blows_up_small_scans_nor_crushes_large_ones(tmp_path, out, side, pixel_mm, flags, planned):
    for number in range(3):
        mask = np.zeros((side, side // 2, 1), np.uint8)
        mask[side // 2 + number, side // 4] = 1
        for folder in ("images", "masks"):
            save(tmp_path / f"raw/{folder}/case{number}.nii", mask, (pixel_mm, pixel_mm, 2 * pixel_mm))
    prepare(tmp_path / "raw", out, **flags)
    view = view_of(Shards(out))
    assert (view.pixel_mm, view.size, view.field) == pytest.approx(planned)
