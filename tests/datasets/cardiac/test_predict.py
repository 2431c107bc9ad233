"""With a model that takes each voxel's value for its class, so that the right volumes are known."""

from types import SimpleNamespace

import nibabel
import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError
from medsweep_datasets.cardiac.patients import CLASSES, VIEWS
from medsweep_datasets.cardiac.predict import predict
from medsweep_datasets.outputs import writing

MODEL = SimpleNamespace(
    settings={"view": VIEWS["heart"].stored(), "classes": [*CLASSES.values()], "pixel_range_mm": [0.5, 5]},
    predict=lambda scan: {"mask": scan["image"].astype(np.uint8)},
    can_synthesise=True,
    synthesise=lambda image, spacing, phases, pathology: {
        "image": np.stack([image + phase for phase in phases], axis=-1).astype(np.float32),
        "mask": np.stack([image] * len(phases), axis=-1).astype(np.uint8),
    },
)
BODY = np.random.default_rng(0).uniform(0, 0.5, (24, 24, 4))  # so that nothing is padding
SPACING = (4, 4, 12.5)  # five voxels to the mL
LV, RV = ([f"{ventricle}_{index}" for index in ("edv_ml", "esv_ml", "ef_pct")] for ventricle in ("lv", "rv"))


def heart(lv, rv=None, myo=30):
    """In mL, and filled slice by slice. By default the right ventricle is a little larger than the left."""
    voxels = 5 * np.array([lv, lv + 10 if rv is None else rv, myo])
    labels = np.repeat([3.0, 1, 2, 0], [*voxels, 1600 - voxels.sum()]).reshape(4, 20, 20).T
    return np.pad(labels, [(2, 2), (2, 2), (0, 0)]) + BODY


def save(path, *hearts, spacing=SPACING):
    frames = np.stack(hearts, axis=-1).squeeze()
    image = nibabel.Nifti1Image(frames, None)
    image.header["pixdim"][1:4] = spacing
    image.header["vox_offset"] = 352
    path.write_bytes(image.header.binaryblock + bytes(4) + frames.tobytes("F"))


def run(raw, **options):
    with writing(raw / "out", "test") as output:
        return predict(MODEL, raw, output, print, **options)


def indices(raw):
    return pd.read_csv(raw / "out/indices.csv", index_col="case")


def test_phases_come_from_names_or_sizes(tmp_path):
    for name, sizes in {"a_ED": [40], "a_es": [10], "b_ES": [12], "cine": [30, 40, 20]}.items():
        save(tmp_path / f"{name}.nii", *map(heart, sizes))
    assert run(tmp_path)[-1] == "Read its column `note` for 1 of them."
    table = indices(tmp_path)
    np.testing.assert_array_equal(table[LV], [[40, 10, 75], [np.nan, 12, np.nan], [40, 20, 50]])
    assert table["note"].dropna().to_dict() == {"b_ED+ES": "no ED frame"}


def test_a_number_that_cannot_be_had_is_empty_and_is_not_taken_from_other_frames(tmp_path):
    save(tmp_path / "cine.nii", *map(heart, [30, 40, 0, 20]))
    save(tmp_path / "lone.nii", heart(7))
    save(tmp_path / "pair_ED.nii", heart(40, myo=0))
    save(tmp_path / "pair_ES.nii", heart(10, rv=0))
    with pytest.raises(InputError, match=r"^cine has its masks, but no indices.*\npair_ED\+ES has its masks.*\nWrote"):
        run(tmp_path)
    table = indices(tmp_path)
    assert table.drop(columns=["note", "ed_frame", "es_frame"]).isna().all(axis=None)
    assert table["note"].tolist() == [
        "no left ventricle in 1 of 4 frames; ED and ES are unknown",
        "one volume of unknown phase: end its name in _ED or _ES",
        "no right ventricle in 1 of 2 frames; no myocardium in 1 of 2 frames",
    ]
    assert pd.read_csv(tmp_path / "out/volumes.csv")["lv_ml"].tolist() == [30, 40, 0, 20, 7, 40, 10]


@pytest.mark.parametrize(
    ("es", "spacing", "view", "note"),
    [
        (heart(19, rv=146), SPACING, {}, "rv_ef_pct is not within 0 to 95"),
        (heart(2), SPACING, {}, "lv_esv_ml is not within 3 to 750"),
        (np.roll(heart(19), -2, axis=0), SPACING, {}, "reaches the edge of the scan"),
        (heart(19), SPACING, {"finds_heart": False, "field": 32}, "reaches the edge of what the model sees"),
        (heart(19) * (np.arange(24) > 5)[:, None, None], SPACING, {}, "reaches the edge of the scan"),
        (heart(19)[..., [0, 1, 2, 0]], SPACING, {}, "end before the apex"),
        (heart(19, myo=60), SPACING, {}, "myocardium has another volume"),
        (heart(19), (1, 1, 1), {}, "placeholder"),
        (heart(19), (0.4, 0.4, 3000), {}, "far from a heart scan's"),
        (heart(19), (0.004, 0.004, 0.0125), {}, "far from a heart scan's"),
    ],
)
def test_what_no_heart_has_gets_its_mask_and_is_named_but_has_no_numbers(
    tmp_path, es, spacing, view, note, monkeypatch
):
    monkeypatch.setitem(MODEL.settings, "view", MODEL.settings["view"] | view)
    for phase, volume in (("ED", heart(50)), ("ES", es)):
        save(tmp_path / f"odd_{phase}.nii", volume, spacing=spacing)
    with pytest.raises(InputError, match=rf"^odd_ED\+ES has its masks, but no indices: .*{note}"):
        run(tmp_path)
    (row,) = indices(tmp_path).to_dict("records")
    assert note in row["note"]
    assert np.isnan([row[name] for name in (*LV, *RV, "myo_mass_g")]).all()
    np.testing.assert_array_equal(nibabel.load(tmp_path / "out/odd_ES_mask.nii.gz").dataobj, es.astype(np.uint8))
    assert pd.read_csv(tmp_path / "out/volumes.csv")["lv_ml"].isna().all() == (spacing != SPACING)


def test_phases_of_different_spacings_are_not_paired(tmp_path):
    save(tmp_path / "a_ED.nii", heart(50))
    save(tmp_path / "a_ES.nii", heart(30), spacing=(4, 4, 10))
    with pytest.raises(InputError, match="differ in spacing"):
        run(tmp_path)


def test_nnunets_channel_does_not_keep_two_phases_apart(tmp_path):
    for name, size in {"x_ED": 50, "x_ES": 19, "patient1_frame01": 40, "patient1_frame09": 30}.items():
        save(tmp_path / f"{name}_0000.nii", heart(size))
    run(tmp_path)
    assert indices(tmp_path)["lv_ef_pct"].to_dict() == {"patient1": 25, "x_ED+ES": 62}


def test_the_frames_that_could_be_read_do_not_stand_in_for_one_that_could_not(tmp_path):
    (tmp_path / "patient1_frame01.nii").write_bytes(b"cut")
    save(tmp_path / "patient1_frame05.nii", heart(30))
    save(tmp_path / "patient1_frame09.nii", heart(20))
    with pytest.raises(InputError, match="is damaged"):
        run(tmp_path)
    assert indices(tmp_path)[LV].isna().all(axis=None)


@pytest.mark.parametrize("thickness", [0, np.nan])
def test_bad_files_are_named_and_the_others_get_their_results(tmp_path, thickness):
    (tmp_path / "a.nii").write_bytes(b"cut")
    save(tmp_path / "b.nii", heart(5), spacing=(4, 4, thickness))
    save(tmp_path / "c_ED.nii", heart(29))
    with pytest.raises(InputError, match=r"a\.nii is damaged.*\n.*b\.nii has no voxel size"):
        run(tmp_path)
    assert indices(tmp_path)["lv_edv_ml"].to_dict() == {"c_ED+ES": 29}


def test_a_lone_volume_is_synthesised_from_and_the_results_are_marked(tmp_path):
    save(tmp_path / "lone.nii", heart(7))
    run(tmp_path, synthesise=True)
    marks = {path.name: nibabel.load(path).header["descrip"].item() for path in tmp_path.glob("out/*.nii.gz")}
    assert marks == {
        "lone_mask.nii.gz": b"predicted by medsweep",
        "lone_synthesis.nii.gz": b"synthesised by medsweep",
        "lone_synthesis_mask.nii.gz": b"synthesised by medsweep",
    }
    assert (tmp_path / "out/lone_synthesis.gif").exists()
