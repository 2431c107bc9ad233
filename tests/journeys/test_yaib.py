"""YAIB's five tasks on the eICU demo, each from its three files as shipped to a registered model."""

import re
import runpy

import pandas as pd
import pytest

from tests.test_layout import ROOT

SCRIPT = str(ROOT / "sweeps/dgpvae_hirid.py")
SWEEP = ["--preset=quick", "--steps=9", "--trials=1", "--confirm=0", "--set=latent_dim=4", "--in-process"]
TASKS = {
    "mortality24": ("auroc", "(yes or no) is predicted from a stay's first 25 hours, in 1,367 stays, with 70 events"),
    "kidney_function": ("mean_absolute_error", "(a number) is predicted from a stay's first 25 hours, in 801 stays"),
    "aki": ("auroc", "from the stay so far, in 78,205 steps of 1,988 stays, with 8,830 events"),
    "sepsis": ("auroc", "from the stay so far, in 42,524 steps of 896 stays, with 806 events"),
    "los": ("mean_absolute_error", "(a number) is predicted at each step, from the stay so far, in 124,094 steps"),
}
SHARE_SWEPT = {"aki": 11, "sepsis": 3, "los": 17}  # one stay in so many, since heads on all steps take minutes


@pytest.mark.parametrize("task", TASKS)
def test_a_task_is_prepared_swept_evaluated_and_predicted(
    task, real_data, tmp_path, home, command, medsweep, monkeypatch
):
    (objective, sentence), raw = TASKS[task], real_data(f"yaib_demo/{task}/eicu_demo")
    monkeypatch.chdir(tmp_path)
    files = [raw / "dyn.parquet", "--static", raw / "sta.parquet", "--outcomes", raw / "outc.parquet"]
    said = medsweep("prepare", "table", *files, "--stay=stay_id", "--time=time", "--out=shards")
    assert sentence in said and "Static inputs: age, height, sex (2 categories), weight." in said
    if task in SHARE_SWEPT:
        for name in ("dyn", "sta", "outc"):
            table = pd.read_parquet(raw / f"{name}.parquet")
            table[table["stay_id"] % SHARE_SWEPT[task] == 0].to_parquet(tmp_path / f"{name}.parquet")
        files = [str(file).replace(str(raw), str(tmp_path)) for file in files]
        medsweep("prepare", "table", *files, "--stay=stay_id", "--time=time", "--out=shards", "--overwrite")

    swept = command(lambda: runpy.run_path(SCRIPT, run_name="__main__"), SCRIPT, "--data=shards", "--name=s", *SWEEP)
    assert swept.status == 0, swept.output
    status = home.status("s")
    assert (status["objective"], status["winner"]["model_uri"]) == (objective, "models:/dgpvae-table/1")
    assert all(row in status["results"]["test"] for row in ("raw inputs", "static inputs alone"))
    assert re.search(r"On test, label \(.*\) is predicted", (home.sweep_folder("s") / "report/report.html").read_text())

    if task in ("kidney_function", "sepsis"):
        scored = re.search(r"its latents +\d+ +([\d.]+)", said := medsweep("evaluate", "s", "--data=shards"))
        assert float(scored[1]) == pytest.approx(status["winner"]["test"], abs=2e-3)
        own = re.search(r"\nmodel +\d+ +([\d.]+)", said)[1]
        assert re.search(rf"\(chosen\) .*  {own}\b", medsweep("status", "s"))
        medsweep("predict", "s", *files, "--out=out")
        assert set(pd.read_csv(tmp_path / "out/latents.csv")["stay"]) == set(pd.read_parquet(files[2])["stay_id"])
    if task == "mortality24":
        files = [str(file).replace("eicu_demo", "mimic_demo") for file in files]
        medsweep("prepare", "table", *files, "--stay=stay_id", "--time=time", "--name=mimic", "--out=mimic")
        said = medsweep("evaluate", "s", "--data=mimic", "--split=all")
        assert "It lacks crp, which" in said and re.search(r"calibration_slope.*\nmodel +99 ", said)
