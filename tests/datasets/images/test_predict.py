from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from medsweep_datasets import InputError
from medsweep_datasets.images.predict import predict
from medsweep_datasets.outputs import writing

MODEL = SimpleNamespace(settings={"frame": [64, 64, 1]}, predict=lambda frames: frames.mean(axis=(1, 2)))


def test_latents_are_in_counting_order_and_another_models_do_not_replace_them(tmp_path):
    for number in (2, 10):
        Image.fromarray(np.full((64, 64), number, np.uint8)).save(tmp_path / f"frame{number}.png")
    with writing(tmp_path / "out", "one model") as output:
        predict(MODEL, tmp_path, output, print)
    with pytest.raises(InputError, match="add --overwrite"), writing(tmp_path / "out", "another") as output:
        predict(MODEL, tmp_path, output, print)
    assert pd.read_csv(tmp_path / "out/latents.csv")["z0"].tolist() == [2, 10]
