"""No patient is on both sides of a split, whatever the names, the copies and the folders."""

import itertools
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from medsweep_datasets import InputError
from medsweep_datasets.scans.fingerprints import fingerprints_of
from medsweep_datasets.scans.names import names_of
from medsweep_datasets.scans.patients import patients_of
from medsweep_datasets.scans.prepare import prepare
from tests.own_scans import save, scan, write


def count_patients(names):
    scans = [name.scan for name in names_of([f"raw/{name}.nii.gz" for name in names])]
    return len(set(patients_of(scans, [], None).values()))


def write_named(root, names):
    for number, name in enumerate(names):
        for ending, voxels in zip(("", "_mask"), scan(number), strict=True):
            save(root / f"{name}{ending}.nii.gz", voxels)
    return root


def everyone(manifest):
    return sorted(itertools.chain(*manifest.splits.values()))


@pytest.mark.parametrize(
    "names",
    [
        "case03_visit1 case03_visit2 case04_visit1",
        "case_01_1 case_01_2 case_03_1 case_04_1",
        "case03_scan17 case03_scan18 case04_scan19",
        "p01v1 p01v2 p02v1",
        "case1a case1b case2a",
        "case1 case1_followup case2",
        "case1 case01 case2",
        "smith_left smith_right jones_left",
        "20240101_smith 20240305_smith 20240611_jones",
        "smith/scan1 smith/scan2 jones/scan3",
        "baseline/case1 followup/case1 baseline/case2",
        "001/001_SA_ED 001/001_LA_ED 002/002_SA_ED",
        "imagesTr/case1 imagesTr/case2 imagesTs/case1",
        "siteA_patient1 siteB_patient1 siteA_patient2",
        "siteA/sub-01_T1w siteB/sub-01_T1w siteA/sub-02_T1w",
        "patient1_ED patient001_ES patient2_ED",
    ],
)
def test_names_that_may_or_may_not_be_one_patient_are_refused(names):
    with pytest.raises(InputError, match="--patients") as refusal:
        count_patients(names.split())
    assert not re.search(r"\d|smith|jones", str(refusal.value))


@pytest.mark.parametrize(
    ("names", "patients"),
    [
        ("case0 case1 case2 case10", 4),
        ("hippocampus_001 hippocampus_003 hippocampus_010", 3),
        ("imagesTr/liver_0_0000 imagesTr/liver_1_0000 imagesTs/liver_2_0000 imagesTs/liver_3_0000", 4),
        ("LUNG1-001_t2 LUNG1-002_t2 LUNG1-003_t2", 3),
        ("case_00001/imaging case_00002/imaging case_00003/imaging", 3),
        ("s0001/ct s0002/ct s0011/ct", 3),
        ("A0S9V9/A0S9V9_sa A0D9Z7/A0D9Z7_sa B1E9Q1/B1E9Q1_sa", 3),
        ("smith jones brown", 3),
        ("case1_ED case1_ES case2_ED case2_frame12 case3", 3),
        ("a1/a1 a1/a1_ED a2/a2", 2),
        ("training/patient001_t1 training/patient001_t2 testing/patient101_t1", 2),
        ("sub-01/ses-1/sub-01_T1w sub-01/ses-2/sub-01_T1w sub-02/ses-1/sub-02_T1w", 2),
        ("siteA_patient1 siteA_patient2 siteB_patient3", 3),
    ],
)
def test_plain_names_need_no_table(names, patients):
    assert count_patients(names.split()) == patients


@given(
    st.sets(st.tuples(st.integers(0, 12), st.integers(0, 3)), min_size=2),
    st.sampled_from(["case{:02}_visit{}", "{}_{}", "p{}v{}", "{}/{}", "v{1}/c{0}", "t{1}-{0:03}", "patient{}_{}"]),
)
def test_two_visits_of_one_patient_are_never_taken_for_two_patients(visits, pattern):
    visits |= {(20, 0), (21, 1)}
    try:
        found = count_patients([pattern.format(*visit) for visit in sorted(visits)])
    except InputError:
        return
    assert found == len({patient for patient, _ in visits})


@pytest.mark.parametrize(
    ("pattern", "shown"), [("case{:02}_visit{}", "case#_visit#"), ("site{1}_patient{0}", "site#_patient#")]
)
def test_the_table_that_the_refusal_describes_settles_it(tmp_path, pattern, shown):
    whose = {pattern.format(patient, visit): f"id{patient}" for patient in range(4) for visit in range(2)}
    raw = write_named(tmp_path / "raw", whose)
    with pytest.raises(InputError, match=rf"(?s)named like {shown} may.*--patients.*\nscan,patient\n"):
        prepare(raw, tmp_path / "out")
    rows = "".join(f"{raw / name}.nii.gz,{patient}\n" for name, patient in whose.items())
    (table := tmp_path / "patients.csv").write_text(f"scan,patient\n{rows}")
    manifest = prepare(raw, tmp_path / "out", patients=table)
    assert everyone(manifest) == ["id0", "id1", "id2", "id3"]
    assert [counts["scans"] for counts in manifest.counts.values()] == [4, 2, 2]


def test_patients_who_share_a_volume_are_one(tmp_path):
    raw = write_named(tmp_path / "raw", [f"patient{number // 2}_{number % 2}" for number in range(14)])
    save(raw / "patient1_copy.nii.gz", scan(0)[0])
    save(raw / "patient3_4d.nii.gz", np.stack([scan(4)[0], scan(31)[0]], axis=-1))
    save(raw / "patient5_turned.nii.gz", scan(8)[0][::-1].swapaxes(0, 1))
    manifest = prepare(raw, tmp_path / "out")
    assert everyone(manifest) == ["patient0", "patient2", "patient4", "patient6"]
    assert "3 patients share a volume with another, and were joined with that one." in manifest.notes


def test_a_fingerprint_is_the_volumes_whatever_its_form():
    volume = np.random.default_rng(0).integers(-50, 50, (7, 6, 5))
    (fingerprint,) = fingerprints_of(volume.astype(np.int16))
    for same in (-(-volume).astype(np.float64), volume[:, ::-1].T, np.stack([0 * volume, volume], axis=-1)):
        assert fingerprints_of(same) == {fingerprint}
    touched = volume.copy()
    touched[3, 3, 3] += 1
    for other in (touched, np.roll(volume, 1, axis=0)):
        assert fingerprint not in fingerprints_of(other)


def test_fingerprints_survive_names_compression_and_flags(scans_data, tmp_path):
    raw = write(tmp_path / "raw", "imagesTr/other{}_0000.nii", "labelsTr/other{}.nii")
    for number in range(9):
        save(raw / f"imagesTr/other{number:03d}_0001.nii", -scan(number)[0])
    first, second = (prepare(raw, tmp_path / f"out{n}", channel=n, field_mm=30).fingerprints for n in (0, 1))
    assert first == second
    for patient, (fingerprint,) in scans_data.manifest.fingerprints.items():
        assert [other for other, own in first.items() if fingerprint in own] == [f"other{patient[-3:]}"]


def add_test_cases(raw, numbers, masks):
    for number in numbers:
        save(raw / f"imagesTs/case_{number:03d}_0000.nii.gz", scan(number)[0])
        if masks:
            save(raw / f"labelsTs/case_{number:03d}.nii.gz", scan(number)[1])


@pytest.fixture
def nnunet(tmp_path):
    return write(tmp_path / "raw", "imagesTr/case_{}_0000.nii.gz", "labelsTr/case_{}.nii.gz")


def test_a_test_folder_without_masks_does_not_train(nnunet, scans_data, tmp_path):
    add_test_cases(nnunet, range(20, 24), masks=False)
    manifest = prepare(nnunet, tmp_path / "out")
    assert manifest.digest == scans_data.manifest.digest
    assert manifest.dropped == {"patients of the test folder who have no mask there": 4}


def test_a_test_folder_with_masks_is_the_test_split_and_takes_its_copies_with_it(nnunet, tmp_path):
    add_test_cases(nnunet, [2, 20, 21], masks=True)
    splits = prepare(nnunet, tmp_path / "out").splits
    assert splits["test"] == ["case_002", "case_020", "case_021"]
    assert sorted(splits["train"] + splits["validation"]) == [f"case_00{n}" for n in range(9) if n != 2]
    assert len(splits["validation"]) == 1


def test_a_test_folder_alone_is_all_test(tmp_path):
    add_test_cases(tmp_path / "raw", range(4), masks=True)
    manifest = prepare(tmp_path / "raw", tmp_path / "out")
    assert [len(patients) for patients in manifest.splits.values()] == [0, 0, 4]
