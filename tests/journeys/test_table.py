"""A user's own export, from the table to the model's use, with PhysioNet 2012 standing in for it."""

import re
from functools import partial

import mlflow
import pandas as pd
import pytest

from medsweep.tracking.content import within_limit
from medsweep_datasets import Shards
from tests.own_table import widened
from tests.test_layout import ROOT

LONG = ["--stay", "RecordID", "--time", "Time", "--variable", "Parameter", "--value", "Value"]
WIDE = ["--stay", "RecordID", "--time", "hours"]
SWEEP = ["--preset", "quick", "--steps", "18", "--trials", "3", "--confirm", "1", "--name", "own", "--in-process"]
MODEL = "models:/dgpvae-table@champion"


@pytest.fixture
def exported(real_data, tmp_path):
    """The first thousand stays of set-a."""
    folder = real_data("challenge-2012")
    rows = pd.concat(
        pd.read_csv(file).assign(RecordID=int(file.stem)) for file in sorted(folder.glob("set-a/*"))[:1000]
    )
    rows = rows.query("Parameter not in ['RecordID', 'Age', 'Gender', 'Height', 'ICUType'] and Value != -1")
    rows = rows.merge(pd.read_csv(folder / "Outcomes-a.txt", usecols=["RecordID", "In-hospital_death"]))
    rows.to_csv(tmp_path / "long.csv", index=False)
    rows["hours"] = pd.to_timedelta(rows.pop("Time") + ":00").dt.total_seconds() / 3600
    widened(rows.rename(columns={"Parameter": "Item", "Value": "Result"})).to_parquet(tmp_path / "wide.parquet")


def test_long_and_wide_give_the_same_shards_and_a_sweep_without_labels_gives_a_usable_model(
    exported, tmp_path, make_home
):
    home = make_home()
    run = partial(home.run, cwd=tmp_path)
    prepare, label = ["medsweep", "prepare", "table"], ["--label", "In-hospital_death"]
    run(*prepare, "long.csv", "--out", "long", *LONG, *label, "--step", "1h")
    run(*prepare, "wide.parquet", "--out", "wide", *WIDE, *label, "--step", "1h")
    assert Shards(tmp_path / "long").manifest.digest == Shards(tmp_path / "wide").manifest.digest

    run(*prepare, "long.csv", "--out", "unlabelled", *LONG, "--ignore", "In-hospital_death")
    output = run("python", ROOT / "sweeps/dgpvae_hirid.py", "--data", "unlabelled", *SWEEP)
    assert all(row in output for row in ("untrained encoder", "last value held", "training mean"))
    status = home.status("own")
    assert (status["objective"], status["winner"]["model_uri"]) == ("imputation_error", "models:/dgpvae-table/1")
    run("medsweep", "report", "own", "--out", "report")
    assert "last value held" in next((tmp_path / "report").glob("*.html")).read_text()
    version = home.client.get_model_version("dgpvae-table", 1)
    assert "`imputation_error` is" in version.description
    assert version.description.endswith("\n\nThe rest is in the model's `MODEL_CARD.md`.")
    card = mlflow.artifacts.load_text(f"{version.source}/MODEL_CARD.md")
    assert version.description == within_limit(card, "the model's `MODEL_CARD.md`")

    output = run("medsweep", "evaluate", MODEL, "--data", "unlabelled")
    assert float(re.search(r"\nmodel +\d+ +([\d.]+)", output)[1]) == pytest.approx(
        float(version.tags["test"]), abs=1e-3
    )
    assert "auroc" in run("medsweep", "evaluate", MODEL, "--data", "wide")

    run("medsweep", "predict", "own", "long.csv", "--out", "from-long")
    run("medsweep", "predict", MODEL, "wide.parquet", "--out", "from-wide", "--time", "hours")
    long, wide = (pd.read_csv(tmp_path / f"from-{form}/latents.csv") for form in ("long", "wide"))
    pd.testing.assert_frame_equal(long, wide)
    assert len(long) == sum(counts["steps"] for counts in Shards(tmp_path / "unlabelled").manifest.counts.values())
