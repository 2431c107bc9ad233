"""ACDC's files as people hold them, valid and broken."""

import gzip
import re
import shutil

import nibabel
import numpy as np
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.cardiac.patients import read_patients
from medsweep_datasets.cardiac.prepare import prepare
from medsweep_datasets.scans.nifti import PREDICTED_MARK
from medsweep_datasets.scans.prepare import prepare as prepare_scans

PATIENT = "training/patient002"


@pytest.fixture
def raw(acdc_raw, tmp_path):
    return shutil.copytree(acdc_raw, tmp_path / "raw")


def unzip_some_and_keep_both_of_others(raw):
    for number, path in enumerate(sorted(raw.rglob("*.gz"))):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        if number % 2:
            path.unlink()


def lay_out_as_the_later_release(raw):
    (raw / "ACDC/database").mkdir(parents=True)
    training = (raw / "training").rename(raw / "ACDC/database/training")
    for folder in (training, training / "patient001"):
        (folder / "MANDATORY_CITATION.md").write_text("Bernard et al.")
        (folder / "._patient001_frame01.nii.gz").write_bytes(b"a Mac's resource fork")
    (training / "patient050").mkdir()
    (training / "patient050/Info.cfg").write_text("ED: 1\nES: 2\nGroup: NOR\n")


def save_info_on_windows(raw):
    for info in raw.rglob("Info.cfg"):
        info.write_bytes(("\ufeff\n" + info.read_text().lower().replace(": ", " :  ")).replace("\n", "\r\n").encode())


def pack(raw):
    shutil.make_archive(raw / "download", "zip", raw, "training")
    shutil.rmtree(raw / "training")


@pytest.mark.parametrize(
    "change", [unzip_some_and_keep_both_of_others, lay_out_as_the_later_release, save_info_on_windows, pack]
)
def test_the_same_scans_give_the_same_digest(raw, cardiac_data, tmp_path, change):
    change(raw)
    assert prepare(raw, tmp_path / "out").digest == cardiac_data.manifest.digest


def test_a_patient_without_a_cine_still_gives_ed_and_es(raw, cardiac_data, tmp_path):
    for cine in raw.rglob("*_4d.nii.gz"):
        cine.unlink()
    counts = prepare(raw, tmp_path / "out").counts["train"]
    assert (counts["with a cine"], cardiac_data.manifest.counts["train"]["with a cine"]) == (0, 1)
    (pair,), (whole,) = (read_patients(data, "train") for data in (Shards(tmp_path / "out"), cardiac_data))
    assert len(whole.frames) == 8
    np.testing.assert_array_equal(pair.frames, whole.frames[[0, 3]])


def copy_as(raw, name, change=lambda voxels: voxels):
    """Patient 2 again, in the later release's folder of test patients."""
    folder = raw / "testing" / name
    folder.mkdir(parents=True)
    for path in (raw / PATIENT).iterdir():
        copy = shutil.copy(path, folder / path.name.replace("patient002", name))
        if copy.name.endswith(".gz") and "_gt" not in copy.name:
            rewrite(change)(copy)
    return folder


def test_patients_after_100_change_no_fold_and_have_a_test_split_of_their_own(raw, cardiac_data, tmp_path):
    with pytest.raises(InputError, match="official tests on the patients after 100"):
        prepare(raw, tmp_path / "none", fold="official")
    copy_as(raw, "patient101", lambda voxels: voxels + 1)
    fold = prepare(raw, tmp_path / "fold")
    assert fold.digest == cardiac_data.manifest.digest
    assert fold.dropped == {"patients after 100, whom --fold official tests on": 1}
    official = prepare(raw, tmp_path / "official", fold="official")
    assert (official.name, official.splits["test"]) == ("acdc-official-simulated", ["patient101"])
    with pytest.raises(InputError, match="Add --fold official"):
        prepare(raw / "testing", tmp_path / "none")


def test_one_heart_under_two_numbers_is_refused(raw, tmp_path):
    copy_as(raw, "patient004")
    with pytest.raises(InputError, match="share a volume"):
        prepare(raw, tmp_path / "out")


def test_the_same_files_have_the_same_fingerprints_as_a_users_scans(acdc_raw, cardiac_data, tmp_path):
    fingerprints = cardiac_data.manifest.fingerprints
    assert len({one for own in fingerprints.values() for one in own}) == 3 * 8
    assert prepare_scans(acdc_raw, tmp_path / "out").fingerprints == fingerprints


def test_an_empty_mask_leaves_its_patient_out(raw, cardiac_data, tmp_path):
    folder = copy_as(raw, "patient004", lambda voxels: voxels + 1)
    rewrite(np.zeros_like)(folder / "patient004_frame04_gt.nii.gz")
    manifest = prepare(raw, tmp_path / "out")
    assert manifest.digest == cardiac_data.manifest.digest
    assert manifest.dropped == {"patients with an empty mask at ED or ES": 1}


def test_a_predicted_mask_is_truth_only_when_accepted(raw, cardiac_data, tmp_path):
    path = copy_as(raw, "patient004", lambda voxels: voxels + 1) / "patient004_frame04_gt.nii.gz"
    mask = nibabel.load(path)
    mask.header["descrip"] = PREDICTED_MARK
    nibabel.Nifti1Image(np.asarray(mask.dataobj), None, mask.header).to_filename(path)
    assert prepare(raw, tmp_path / "out").digest == cardiac_data.manifest.digest
    assert "patient004" in prepare(raw, tmp_path / "accepted", accept_predicted=True).fingerprints
    with pytest.raises(InputError, match="add --accept-predicted"):
        prepare(raw / "testing", tmp_path / "none")


def rewrite(change):
    def edit(path):
        image = nibabel.load(path)
        nibabel.Nifti1Image(change(np.asarray(image.dataobj)), None, image.header).to_filename(path)

    return edit


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("patient002_frame01.nii.gz", lambda p: p.write_bytes(p.read_bytes()[:2000]), "is damaged"),
        ("patient002_4d.nii.gz", lambda p: p.write_bytes(gzip.compress(b"<html>" * 99)), "is not a NIfTI file"),
        ("patient002_frame04.nii.gz", lambda p: p.write_bytes(b""), "is damaged"),
        ("patient002_frame04_gt.nii.gz", rewrite(lambda mask: mask[1:]), "must share one grid"),
        ("patient002_frame04_gt.nii.gz", rewrite(lambda mask: mask * 85), "holds the label 85"),
        ("patient002_frame04_gt.nii.gz", lambda p: p.unlink(), "names frame 4 as ED or ES"),
        ("Info.cfg", lambda p: p.write_text(re.sub("ES: .*", "", p.read_text())), "has no key ES"),
        ("Info.cfg", lambda p: p.write_text(re.sub("Group: .*", "", p.read_text())), "has no key Group"),
        ("Info.cfg", lambda p: p.write_text(p.read_text().replace("ES: 4", "ES: 9")), "the cine has 8"),
    ],
)
def test_an_error_names_the_file_and_the_cause(raw, tmp_path, file, damage, cause):
    damage(raw / PATIENT / file)
    with pytest.raises(InputError) as refusal:
        prepare(raw, tmp_path / "out")
    assert all(part in str(refusal.value) for part in (PATIENT, file, cause))
    assert not (tmp_path / "out").exists()
