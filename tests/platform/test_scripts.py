"""Each shipped script trains a step and ranks its trial."""

import runpy

import pytest

from tests.test_layout import ROOT

SCRIPTS = sorted(path for path in (ROOT / "sweeps").glob("*.py") if not path.stem.startswith("table_"))


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_runs_its_quick_preset(command, backend, home, request, script):
    folder = {"acdc": "acdc_folder", "hirid": "hirid_folder", "model": "hirid_folder"}
    data = request.getfixturevalue(folder.get(script.stem.split("_")[1], "sprites_folder"))
    flags = ["--name", "s", "--preset", "quick", "--steps", 1, "--trials", 1, "--confirm", 0, "--no-test"]
    flags += ["--data", data, *["--set", "base_width=2"] * script.stem.endswith("acdc")]
    finished = command(lambda: runpy.run_path(str(script), run_name="__main__"), script, *backend, *flags)
    assert finished.status == 0, finished.output
    status = home.status("s")
    assert (status["state"], status["winner"]["trial"]) == ("finished", "t0000")
