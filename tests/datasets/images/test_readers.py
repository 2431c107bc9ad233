import numpy as np
import pytest
import torch

from medsweep_datasets import InputError, Shards
from medsweep_datasets.images import prepare
from medsweep_datasets.readers import READERS
from medsweep_models.images.library import Library
from tests.datasets.images import files

FACTORS = {"dsprites": 5, "shapes3d": 6, "cars3d": 3, "smallnorb": 5}


def prepared(name, raw, out):
    READERS[name].prepare(raw, out, lambda what, count: None, series=12)
    return Shards(out)


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw/deeper").mkdir(parents=True)
    return tmp_path / "raw/deeper"


@pytest.mark.parametrize("name", FACTORS)
def test_each_frame_shows_its_factors(name, raw, tmp_path, monkeypatch):
    monkeypatch.setattr(prepare, "_IMAGES_AT_ONCE", 100)
    getattr(files, name)(raw)
    data = prepared(name, raw.parent, tmp_path / "shards")
    for split, series in (("train", 12), ("validation", 10), ("test", 10)):
        library, factors = Library(data, split, torch.device("cpu")), next(data.read(split))["factors"]
        images = library.look_up(library.frames[:, :20]).numpy()
        assert images.shape == (series, 20, 64, 64, 3 if "3d" in name else 1)
        shown = files.shown_factors(images, FACTORS[name])
        if name == "smallnorb":
            assert len(np.unique(shown[0, :, 1])) == 4  # the instance changes from frame to frame, and is not scored
            shown = np.delete(shown, 1, axis=-1)
        np.testing.assert_array_equal(shown, factors[:, :20])
    if "3d" in name:
        assert (images[..., 0] > images[..., 1]).all() and (images[..., 1] > images[..., 2]).all()


@pytest.mark.parametrize(
    ("name", "other_form"),
    [
        ("dsprites", lambda folder: files.dsprites(folder, save=np.savez)),
        ("smallnorb", lambda folder: files.smallnorb(folder, compress=False)),
        ("cars3d", lambda folder: files.packed(files.cars3d(folder), folder / "nips2015-analogy-data.tar.gz")),
    ],
)
def test_the_container_leaves_the_digest_alone(name, other_form, raw, tmp_path):
    (tmp_path / "other").mkdir()
    forms = getattr(files, name)(raw), other_form(tmp_path / "other")
    assert len({prepared(name, form, tmp_path / "shards").manifest.digest for form in forms}) == 1


@pytest.mark.parametrize("name", FACTORS)
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_named_and_leaves_no_shards(name, kept, raw, tmp_path):
    getattr(files, name)(raw)
    largest = max((path for path in raw.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: int(kept * largest.stat().st_size)])
    with pytest.raises(InputError, match=f"{largest.name} is damaged"):
        prepared(name, raw, tmp_path / "shards")
    assert not (tmp_path / "shards").exists()


def without(pattern):
    return lambda folder: [path.unlink() for path in files.smallnorb(folder).glob(pattern)]


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        *((name, lambda folder: None, "^No ") for name in FACTORS),
        ("dsprites", lambda folder: files.dsprites(folder, slice(-1)), "every combination"),
        ("dsprites", lambda folder: files.dsprites(folder, sizes=(1, 1, 1, 1, 5)), "Two or more factors must vary"),
        ("shapes3d", lambda folder: files.shapes3d(folder, slice(None, None, -1)), "in the published order"),
        ("cars3d", lambda folder: files.cars3d(folder, leave_out="car_005_mesh"), "car_005_mesh.mat"),
        ("smallnorb", without("*testing-info*"), "testing-info"),
    ],
)
def test_incomplete_data_is_refused_with_the_cause(name, write, message, raw, tmp_path):
    write(raw)
    with pytest.raises(InputError, match=message):
        prepared(name, raw, tmp_path / "shards")
