"""The benchmarks of a step, at a tiny size."""

import json
import sys

import pytest

from benchmarks import dgpvae_step, own_model, sdtnet_step

TINY = {
    dgpvae_step: "--pack 2 --processes",
    own_model: "--pack 2",
    sdtnet_step: "--width 2 --transformer-width 2 --size 32 --batch-size 2",
}


@pytest.mark.slow
@pytest.mark.parametrize("benchmark", TINY, ids=lambda module: module.__name__)
def test_it_runs_and_writes_its_figures(benchmark, tmp_path, monkeypatch):
    flags = [*TINY[benchmark].split(), "--device=cpu", "--steps=1", "--rounds=1", f"--json={tmp_path / 'out.json'}"]
    monkeypatch.setattr(sys, "argv", ["benchmark", *flags])
    benchmark.main()
    figures = json.loads((tmp_path / "out.json").read_text())
    assert len(figures["speedups"]) == 1
    assert figures["floor_milliseconds"] > 0
