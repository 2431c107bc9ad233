"""A table of files serves layouts whose names say nothing that `prepare` knows."""

import numpy as np
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.scans.prepare import prepare
from medsweep_datasets.scans.stacks import read_stacks
from tests.own_scans import DISC, SQUARE, save, scan, write

BRATS = "BraTS-GLI-{0}-000/BraTS-GLI-{0}-000-t1c.nii.gz", "BraTS-GLI-{0}-000/BraTS-GLI-{0}-000-seg.nii.gz"
BIDS = "sub-{0}/anat/sub-{0}_T1w.nii.gz", "derivatives/manual/sub-{0}/anat/sub-{0}_desc-lesion_dseg.nii.gz"


def rows_of(image, mask):
    ids = [f"{number:03d}" for number in range(9)]
    return [f"{image.format(n)},{mask.format(n) * (n < '006')},case_{n}" for n in ids]


def table(folder, rows, header="scan,mask,patient"):
    (folder / "files.csv").write_text("\n".join([header, *rows]))
    return folder / "files.csv"


@pytest.mark.parametrize("layout", [BRATS, BIDS])
def test_any_layout_gives_the_plain_layouts_digest(scans_data, tmp_path, layout):
    raw = write(tmp_path / "raw", *layout)
    save(raw / "unlisted.nii.gz", scan(20)[0])
    rows = rows_of(*layout)
    assert prepare(table(raw, rows), tmp_path / "first").digest == scans_data.manifest.digest
    as_on_windows = [row.replace("/", "\\").replace(",", ";") for row in [*reversed(rows), "", rows[0]]]
    elsewhere = table(tmp_path, as_on_windows, "Our scans\n\nScan;Mask;Patient")
    assert prepare(raw, tmp_path / "second", patients=elsewhere).digest == scans_data.manifest.digest


def test_na_is_no_mask_and_an_id_may_be_written_as_a_decimal(tmp_path):
    rows = [row.replace(",,", ",NA,").replace("case_00", "") for row in rows_of(*BIDS)]
    rows[8] = rows[8].removesuffix("8") + "7.0"
    manifest = prepare(table(write(tmp_path / "raw", *BIDS), rows), tmp_path / "out")
    assert (manifest.splits["train"][4:], manifest.counts["train"]["scans"]) == (["6", "7"], 7)


@pytest.mark.parametrize("has_class_column", [False, True])
def test_a_file_for_each_class_makes_one_mask(scans_data, tmp_path, has_class_column):
    raw, rows = write(tmp_path / "raw", "s{}/ct.nii.gz", labelled=0), []
    for number in range(6):
        for name, label in (("square", SQUARE), ("disc", DISC)):
            part = f"s{number:03d}/segmentations/{name}{number if has_class_column else ''}.nii.gz"
            save(raw / part, (scan(number)[1] == label).astype(np.uint8))
            rows.append(f"s{number:03d}/ct.nii.gz,{part},case_{number:03d}" + f",{name}" * has_class_column)
    header = "scan,mask,patient" + ",class" * has_class_column
    manifest = prepare(table(raw, rows, header), tmp_path / "out")
    assert manifest.settings["classes"] == ["background", "disc", "square"]
    ((found,),), ((expected,),) = (read_stacks(data, "test") for data in (Shards(tmp_path / "out"), scans_data))
    np.testing.assert_array_equal(found.masks, expected.masks)
    with pytest.raises(InputError, match="without exactly one file for each class"):
        prepare(table(raw, rows[1:], header), tmp_path / "incomplete")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("smith.nii.gz,,A", "row 11.*scan.*names no file"),
        ("sub-007/anat/sub-007_T1w.nii.gz,smith.seg.nrrd,case_007", "mask.*SimpleITK"),
        ("sub-007/anat/sub-007_T1w.nii.gz,,smith", "has two patients"),
        ("sub-007/anat/sub-007_T1w.nii.gz,,", "cannot name a patient"),
        ("sub-007/anat/sub-007_T1w.nii.gz,sub-008/anat/sub-008_T1w.nii.gz,case_007", "listed as a scan too"),
        (f"{BIDS[0].format('007')},{BIDS[1].format('001')},case_007", "another patient's mask too"),
    ],
)
def test_a_wrong_row_is_named_by_its_place(tmp_path, row, message):
    raw = write(tmp_path / "raw", *BIDS)
    with pytest.raises(InputError, match=message) as refusal:
        prepare(table(raw, [*rows_of(*BIDS), row]), tmp_path / "out")
    assert "smith" not in str(refusal.value)
