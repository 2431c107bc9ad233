"""What a registered segmenter refuses, with the settings that a trial gives it."""

import numpy as np
import pytest
import torch

from medsweep_models.sdtnet import UNetConfig
from medsweep_models.sdtnet.inference import inference
from medsweep_models.sdtnet.trial import SegmentationTrial
from tests.own_scans import SPACING, scan

IMAGE, _ = scan(0)


@pytest.fixture(scope="module")
def exported(scans_data):
    return inference(
        SegmentationTrial(UNetConfig(base_width=2, precision="float32"), scans_data, 0, torch.device("cpu"))
    )


@pytest.fixture(scope="module")
def model(exported):
    return exported.wrapper(torch.no_grad()(lambda x: exported.network(torch.tensor(x)).numpy()), exported.settings)


def test_it_takes_its_example_and_scans_like_the_swept_ones(model, exported):
    for given in (exported.input_example, {"image": IMAGE.astype(np.int16), "spacing": [1, 1, 1]}):
        assert model.predict(given)["mask"].shape == given["image"].shape


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (IMAGE, "must be a dict"),
        ({"image": IMAGE[..., 0], "spacing": SPACING}, r"must be \(X, Y, slices\)"),
        ({"image": IMAGE * np.nan, "spacing": SPACING}, "not finite"),
        ({"image": IMAGE.astype(str), "spacing": SPACING}, "real numbers"),
        ({"image": IMAGE, "spacing": np.eye(3)}, "three sizes"),
        ({"image": IMAGE, "spacing": (0.5, 0.5, 0)}, "positive"),
        ({"image": IMAGE, "spacing": np.divide(SPACING, 10)}, "takes 0.17 to 1.5 mm"),
    ],
)
def test_it_refuses_what_it_was_not_trained_on(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.predict(given)
