import json
import os
import subprocess
import sys
from itertools import product

import pytest

from tests.test_layout import ROOT

pytest.importorskip("triton")

SHARED_BYTES = {80: 163 * 1024, 90: 227 * 1024}  # the most for a block, on an A100 and an H100
SHIPPED = [
    {"latent_dim": latents, "encoder_widths": encoder, "decoder_widths": decoder}
    for latents, encoder, decoder in product([8, 16, 32], [(64,), (128,)], [(64,), (128, 128)])
]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(SHIPPED[-1:], marks=pytest.mark.slow, id="the largest shipped shape"),
        pytest.param([None, *SHIPPED], marks=pytest.mark.drill, id="the paper's and every shipped shape"),
    ],
)
def found(request):
    command = [sys.executable, "-m", "tests.models.dgpvae.gpu_builds", repr(list(SHARED_BYTES)), repr(request.param)]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | {"TRITON_INTERPRET": "0"}))


def test_every_kernel_is_launched_and_compiles_for_an_a100_and_an_h100(found):
    assert found["unreached"] == []
    assert {build["sm"] for build in found["builds"]} == set(SHARED_BYTES)
    assert [build for build in found["builds"] if build["shared"] > SHARED_BYTES[build["sm"]]] == []


def test_no_register_spills(found):
    spills = [str(build) for build in found["builds"] if build["spilled"]]
    assert not spills, "\n".join(spills)
