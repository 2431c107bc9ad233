import numpy as np
import onnxruntime
import pytest
import torch

from medsweep.export.onnx_graph import write_onnx
from medsweep_datasets import Shards
from medsweep_datasets.images import shapes3d
from medsweep_datasets.images.prepare import prepare
from medsweep_models import vae
from tests.datasets.images import files


@pytest.mark.slow
def test_a_colour_baseline_exports_and_takes_bytes(tmp_path):
    prepare(shapes3d.SOURCE, files.shapes3d(tmp_path), tmp_path / "shards", series=4)
    recipe = vae.IMAGE_RECIPES["factorvae"]
    config = recipe.config(latent_dim=3, downsample=2, discriminator_width=4)
    trial = recipe.build(config, Shards(tmp_path / "shards"), 0, torch.device("cpu"))
    trial.step()
    parts = recipe.inference(trial)
    write_onnx(parts.network, parts.inputs, tmp_path / "network.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "network.onnx")
    model = parts.wrapper(lambda frames: session.run(None, {session.get_inputs()[0].name: frames})[0], parts.settings)

    frames = np.random.default_rng(0).integers(256, size=(65, 64, 64, 3), dtype=np.uint8)
    expected = trial.model.encoder(torch.from_numpy(frames)[:, None] / 255)[:, 0].detach()
    for count in (0, 1, 65):
        np.testing.assert_allclose(model.predict(frames[:count]), expected[:count], atol=1e-5)
    assert parts.rescore(model.predict).metrics == pytest.approx(trial.score("validation").metrics, abs=1e-4)
    with pytest.raises(ValueError, match="must be uint8"):
        model.predict(frames / 255)
    with pytest.raises(ValueError, match="must run from 0 to 255"):
        model.predict((frames / 255).round().astype(np.uint8))
