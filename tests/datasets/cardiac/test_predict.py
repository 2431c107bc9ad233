"""With a model that takes each voxel's value for its class, so that the right volumes are known."""

from types import SimpleNamespace

import nibabel
import numpy as np
import pandas as pd
import pytest

from medsweep_datasets import InputError
from medsweep_datasets.cardiac.predict import predict

MODEL = SimpleNamespace(predict=lambda scan: {"mask": scan["image"].astype(np.uint8)})


def save(path, *millilitres, thickness=10):
    frames = np.stack([3.0 * (np.arange(64) < size).reshape(4, 4, 4) for size in millilitres], axis=-1).squeeze()
    image = nibabel.Nifti1Image(frames, None)
    image.header["pixdim"][1:4] = 10, 10, thickness
    image.header["vox_offset"] = 352
    path.write_bytes(image.header.binaryblock + bytes(4) + frames.tobytes("F"))


def indices(out):
    return pd.read_csv(out / "indices.csv", index_col="case")


def test_phases_come_from_names_or_sizes_and_never_from_an_empty_frame(tmp_path):
    for name, sizes in {"a_ED": [40], "a_es": [10], "b_ES": [12], "cine": [30, 40, 0, 20], "lone": [7]}.items():
        save(tmp_path / f"{name}.nii", *sizes)
    assert predict(MODEL, tmp_path, tmp_path / "out", print)[-1] == "Read its column `note` for 2 of them."
    table = indices(tmp_path / "out")
    np.testing.assert_array_equal(
        table.loc[["a_ED+ES", "b_ED+ES", "cine", "lone"], ["lv_edv_ml", "lv_esv_ml", "lv_ef_pct"]],
        [[40, 10, 75], [np.nan, 12, np.nan], [40, 20, 50], [7, np.nan, np.nan]],
    )
    assert table["note"].dropna().tolist() == ["no left ventricle in 1 of 4 frames", "one volume, taken for ED"]


@pytest.mark.parametrize("thickness", [0, np.nan])
def test_bad_files_are_named_and_the_others_get_their_results(tmp_path, thickness):
    (tmp_path / "a.nii").write_bytes(b"cut")
    save(tmp_path / "b.nii", 5, thickness=thickness)
    save(tmp_path / "c.nii", 9)
    with pytest.raises(InputError, match=r"a\.nii is damaged.*\n.*b\.nii has no voxel size"):
        predict(MODEL, tmp_path, tmp_path / "out", print)
    assert indices(tmp_path / "out")["lv_edv_ml"].to_dict() == {"c": 9}
