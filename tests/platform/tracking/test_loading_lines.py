"""The lines that we give for loading a local model, from another environment."""

import os
import re
import subprocess
from importlib.metadata import version

import pandas as pd
import pytest
from packaging.version import Version

from tests.test_layout import ROOT
from tests.winners import finished_sweep

NEWER_PYTHON = os.environ.get("MEDSWEEP_TEST_NEWER_PYTHON")
PREDICT = """
import pandas
rows = pandas.DataFrame({"stay": "a", "minute": [0, 60], "Heart Output": 5.0, "HR": [70.0, 90.0], "pH": 7.4})
latents = model.predict(rows)
"""


@pytest.fixture
def lines(medsweep, home):
    """Those that the sweep prints, the card's and the manual's."""
    finished_sweep("s", 0.5)
    medsweep("sync", "s")
    folder = home.sweep_folder("s") / "models/t0000"
    written = [
        re.search(r"```python\n(import mlflow\n.*?load_model\(.*?\))", page.read_text(), re.S)[1]
        for page in (folder / "MODEL_CARD.md", ROOT / "docs/registered-models.md")
    ]
    at_our_folder = [re.sub(r"load_model\(.*?\)", f"load_model({str(folder)!r})", code, flags=re.S) for code in written]
    assert not any("models:/" in code or "tracking_uri" in code for code in written)
    return [medsweep("status", "s").splitlines()[-1].strip(), *at_our_folder]


def test_the_lines_never_open_a_database(lines, home, monkeypatch):
    def refuse(*arguments, **keywords):
        pytest.fail("a database was opened")

    monkeypatch.setenv("MLFLOW_TRACKING_URI", home.tracking_uri)
    monkeypatch.setattr("sqlalchemy.Engine.connect", refuse)
    for code in lines:
        exec(code + PREDICT, names := {})
        assert names["latents"].shape[0] >= 2


@pytest.mark.slow
@pytest.mark.skipif(not NEWER_PYTHON, reason="set MEDSWEEP_TEST_NEWER_PYTHON to a Python with a newer MLflow")
def test_a_newer_mlflow_loads_the_model_and_the_study_goes_on(lines, medsweep, home, tmp_path):
    before = (home.path / "mlflow.db").read_bytes()
    code = "\n".join(
        [*(code + PREDICT for code in lines), "latents.to_csv('latents.csv')", "print(mlflow.__version__)"]
    )
    environment = {"MLFLOW_TRACKING_URI": home.tracking_uri, "MLFLOW_DISABLE_TELEMETRY": "true", "HOME": str(tmp_path)}
    theirs = subprocess.check_output([NEWER_PYTHON, "-I", "-c", code], cwd=tmp_path, env=environment, text=True)
    if Version(theirs.split()[-1]) <= Version(version("mlflow")):
        pytest.skip("MEDSWEEP_TEST_NEWER_PYTHON has no newer MLflow than this environment")

    exec(lines[0] + PREDICT, ours := {})
    found = pd.read_csv(tmp_path / "latents.csv", index_col=0)
    pd.testing.assert_frame_equal(found, ours["latents"], check_dtype=False, atol=1e-5)
    assert (home.path / "mlflow.db").read_bytes() == before
    finished_sweep("next", 0.6)
    assert "champion was set to version 2" in medsweep("sync", "next")
