"""What `predict` writes, what it leaves alone, and what `prepare` then makes of its masks."""

import errno
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError
from medsweep_datasets.errors import OutputError
from medsweep_datasets.outputs import writing
from medsweep_datasets.scans.nifti import SYNTHESISED_MARK
from medsweep_datasets.scans.predict import predict
from medsweep_datasets.scans.prepare import prepare
from tests.own_scans import save, scan, segmenter, write


def run(raw, out, job="test", **options):
    with writing(out, job, **options) as output:
        return predict(segmenter(), raw, output, lambda what, count: None)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def labelled_patients(manifest):
    return sum(counts["with masks"] for counts in manifest.counts.values())


def test_a_users_own_masks_are_replaced_only_with_overwrite(tmp_path):
    raw = write(tmp_path, "case{}.nii.gz", "case{}_mask.nii.gz")
    (raw / "case000_mask.nii.gz").unlink()
    before = contents(raw)
    with pytest.raises(InputError, match="add --overwrite") as refusal:
        run(raw, raw)
    assert "\n" not in str(refusal.value)
    assert contents(raw) == before
    run(raw, raw, overwrite=True)
    assert contents(raw)[raw / "case001_mask.nii.gz"] != before[raw / "case001_mask.nii.gz"]


def test_only_the_same_job_replaces_its_masks(tmp_path):
    raw = write(tmp_path / "raw")
    for _ in range(2):
        run(raw, tmp_path / "out")
    np.testing.assert_array_equal(nibabel.load(tmp_path / "out/images/case_004_mask.nii.gz").dataobj, scan(4)[1])
    with pytest.raises(InputError, match="another job"):
        run(raw, tmp_path / "out", job="another model")


def test_a_full_disk_leaves_the_earlier_masks_whole(tmp_path, monkeypatch):
    raw, out = write(tmp_path / "raw"), tmp_path / "out"
    run(raw, out)
    before = contents(out)

    def write_half(image, path):
        Path(path).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(nibabel.Nifti1Image, "to_filename", write_half)
    with pytest.raises(OutputError, match=f"Cannot write to {out}"):
        run(raw, out)
    assert contents(out) == before


@pytest.mark.parametrize(
    "layout", [("images/case_{}.nii.gz", "masks/case_{}.nii.gz"), ("imagesTr/case_{}_0000.nii", "labelsTr/case_{}.nii")]
)
def test_predicted_masks_are_truth_only_when_accepted_and_never_over_a_true_one(scans_data, tmp_path, layout):
    raw = write(tmp_path / "raw", *layout)
    run(raw, raw)
    manifest = prepare(raw, tmp_path / "shards")
    assert manifest.digest == scans_data.manifest.digest
    assert manifest.dropped == {"predicted masks, which --accept-predicted takes": 9}
    accepted = prepare(raw, tmp_path / "accepted", accept_predicted=True)
    assert labelled_patients(accepted) == 9
    assert accepted.dropped == {"predicted masks of scans that have a true one": 6}


def test_a_folder_of_nothing_but_predicted_masks_names_the_flag(tmp_path):
    raw = write(tmp_path / "raw", "case_0{}.nii.gz", labelled=0)
    run(raw, raw)
    with pytest.raises(InputError, match="add --accept-predicted"):
        prepare(raw, tmp_path / "shards")
    assert labelled_patients(prepare(raw, tmp_path / "shards", accept_predicted=True)) == 9


def test_a_synthesised_scan_is_never_data(scans_data, tmp_path):
    raw = write(tmp_path / "raw")
    for folder, voxels in zip(("images", "masks"), scan(20), strict=True):
        image = nibabel.Nifti1Image(voxels, np.eye(4))
        image.header["descrip"] = SYNTHESISED_MARK
        image.to_filename(raw / folder / "case_020.nii.gz")
    assert prepare(raw, tmp_path / "shards", accept_predicted=True).digest == scans_data.manifest.digest


def test_a_placeholder_spacing_and_a_mask_at_the_edge_of_the_view_are_named(tmp_path):
    image, _ = scan(0)
    save(tmp_path / "fine.nii", image)
    save(tmp_path / "lost.nii", image, (1, 1, 1))
    save(tmp_path / "wide.nii", np.pad(image, [(0, 110), (0, 0), (0, 0)], constant_values=400))
    with pytest.raises(
        InputError, match=r"^\S*lost.nii has no volumes.*\n\S*wide.nii: its mask reaches the edge.*\nWrote"
    ):
        run(tmp_path, tmp_path / "out")
    assert pd.read_csv(tmp_path / "out/volumes.csv")["disc_ml"].isna().tolist() == [False, True, False]


def test_a_model_of_left_and_right_names_a_scan_that_it_cannot_turn(tmp_path):
    model, (image, _) = segmenter(), scan(0)
    model.settings["is_sided"] = True
    save(tmp_path / "mirrored.nii", image, (-0.5, 0.5, 3))
    unplaced = nibabel.Nifti1Image(image, None)
    unplaced.header.set_zooms((0.5, 0.5, 3))
    unplaced.to_filename(tmp_path / "unplaced.nii")
    refusal = pytest.raises(InputError, match=r"^\S*unplaced.nii: left and right may be swapped.*\nWrote")
    with refusal, writing(tmp_path / "out", "test") as output:
        predict(model, tmp_path, output, print)
