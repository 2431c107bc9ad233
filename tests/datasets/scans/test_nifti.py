"""Files as other tools write them give the clean files' shards. A hopeless one is refused from its header."""

import gzip
import itertools
import tracemalloc

import nibabel
import numpy as np
import pytest

from medsweep_datasets import InputError
from medsweep_datasets.outputs import writing
from medsweep_datasets.raw.files import RawFile
from medsweep_datasets.scans.nifti import read_scan
from medsweep_datasets.scans.predict import predict
from medsweep_datasets.scans.prepare import prepare
from tests.own_scans import SPACING, scan, segmenter, write

TURNS = [
    np.column_stack([order, signs])
    for order, signs in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3))
]
SLICES_FIRST = np.array([[2, 1], [1, -1], [0, 1]])


def scaled(image):
    image = nibabel.Nifti1Image(image.get_fdata(), image.affine)
    image.set_data_dtype(np.int16)
    assert (nibabel.Nifti1Image.from_bytes(image.to_bytes()).get_fdata() % 1).any()
    return image


def as_itk_vector(image):
    vector = nibabel.Nifti1Image(np.asarray(image.dataobj)[..., None, None], image.affine)
    vector.header.set_intent("vector")
    return vector


def rewrite(paths, change):
    for path in paths:
        change(nibabel.load(path, mmap=False)).to_filename(path)


@pytest.mark.parametrize(
    ("files", "change"),
    [
        ("masks/*", scaled),
        ("*/*", as_itk_vector),
        ("*/*", nibabel.Nifti2Image.from_image),
        ("masks/*", lambda image: image.as_reoriented(np.array([[1, -1], [0, 1], [2, -1]]))),
        ("*/*[13].nii.gz", lambda image: image.as_reoriented(SLICES_FIRST)),
    ],
    ids=["scaled labels", "ITK", "NIfTI-2", "a turned mask", "slices first"],
)
def test_the_form_of_a_file_leaves_no_trace_in_the_digest(scans_data, tmp_path, files, change):
    rewrite(write(tmp_path / "raw").glob(files), change)
    assert prepare(tmp_path / "raw", tmp_path / "out").digest == scans_data.manifest.digest


def test_itks_fifth_axis_holds_channels(scans_data, tmp_path):
    def second_of_two(image):
        return nibabel.Nifti1Image(np.stack([-image.get_fdata(), image.get_fdata()], -1)[:, :, :, None], image.affine)

    rewrite(write(tmp_path / "raw").glob("images/*"), second_of_two)
    manifest = prepare(tmp_path / "raw", tmp_path / "out", channel=1)
    assert (manifest.settings["channels"], manifest.shards) == (2, scans_data.manifest.shards)


def test_a_mask_without_an_affine_is_turned_with_its_image(tmp_path):
    rewrite(write(tmp_path / "raw").glob("*/*"), lambda image: image.as_reoriented(SLICES_FIRST))
    digest = prepare(tmp_path / "raw", tmp_path / "before").digest
    rewrite(tmp_path.glob("raw/masks/*"), lambda image: nibabel.Nifti1Image(image.get_fdata(), np.eye(4)))
    assert prepare(tmp_path / "raw", tmp_path / "after").digest == digest


@pytest.mark.parametrize("spacing", [SPACING, (0.5, 0.5, 0.5)], ids=["thick", "isotropic"])
def test_a_model_sees_one_volume_however_it_is_stored_and_the_mask_lies_on_the_file(tmp_path, spacing):
    image, truth = (nibabel.Nifti1Image(voxels, np.diag([*spacing, 1])) for voxels in scan(0))
    for number, turn in enumerate(TURNS):
        image.as_reoriented(turn).to_filename(tmp_path / f"{number}.nii")
    model, seen = segmenter(), set()
    plain = model.predict
    model.predict = lambda given: seen.add(given["image"].tobytes()) or plain(given)
    with writing(tmp_path / "out", "test") as output:
        predict(model, tmp_path, output, lambda what, count: None)
    assert seen == {scan(0)[0].tobytes()}
    for number, turn in enumerate(TURNS):
        mask, expected = nibabel.load(tmp_path / f"out/{number}_mask.nii.gz"), truth.as_reoriented(turn)
        np.testing.assert_array_equal(mask.dataobj, expected.dataobj)
        np.testing.assert_array_equal(mask.affine, expected.affine)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dim": [3, 4096, 4096, 32, 1, 1, 1, 1]}, "fewer voxels than its header says"),
        ({"dim": [3, 512, 512, 2049, 1, 1, 1, 1]}, "the limit is"),
        ({"dim": [5, 4, 4, 4, 2, 2, 1, 1]}, "5 dimensions"),
        ({"vox_offset": np.inf}, "damaged"),
        ({"datatype": 128, "bitpix": 24}, "holds RGB voxels"),
        ({"datatype": 32, "bitpix": 64}, "holds complex64 voxels"),
    ],
)
def test_a_header_that_cannot_be_right_is_refused_without_room_for_its_voxels(fields, message):
    content = nibabel.Nifti1Image(scan(0)[0], np.eye(4)).to_bytes()
    header = nibabel.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    file = RawFile("a.nii.gz", gzip.compress(header.binaryblock + content[348:]))
    tracemalloc.start()
    with pytest.raises(InputError, match=f"^a.nii.gz .*{message}"):
        read_scan(file)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**24


@pytest.mark.parametrize("name", ["a.nrrd", "series/IM0001.dcm", "series/IM0001"])
def test_dicom_and_nrrd_get_a_converters_name(tmp_path, name):
    (tmp_path / "raw/series").mkdir(parents=True)
    (tmp_path / "raw" / name).write_bytes(bytes(128) + b"DICM")
    with pytest.raises(InputError, match=r"dcm2niix.*SimpleITK"):
        prepare(tmp_path / "raw", tmp_path / "out")
    with pytest.raises(InputError, match=r"dcm2niix.*SimpleITK"), writing(tmp_path / "masks", "test") as output:
        predict(segmenter(), tmp_path / "raw", output, print)
