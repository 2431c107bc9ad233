import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from medsweep_datasets import Shards
from medsweep_datasets.icu import hirid
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.shards.manifest import SPLITS
from medsweep_models.dgpvae import RECIPE, Config
from medsweep_models.icu.objectives import raw_inputs

CPU = torch.device("cpu")
DAY = 24 * 3600


def test_the_raw_baseline_matches_pandas_and_scikit_learn(hirid_raw, icu_data):
    rows = pd.read_parquet(hirid_raw / "imputed_stage/parquet").astype(float)
    last = rows.groupby("patientid")["reldatetime"].max()
    rows = rows[rows["reldatetime"] < DAY]
    features = rows.groupby("patientid")[hirid.GRID.names].agg(["mean", "min", "max", "last"])
    died = pd.read_csv(hirid_raw / "general_table.csv", index_col="patientid")["discharge_status"].dropna() == "dead"
    labelled = [[int(stay) for stay in icu_data.manifest.splits[split] if int(stay) in died] for split in SPLITS[:2]]
    train, validation = ([stay for stay in stays if last[stay] >= DAY] for stays in labelled)
    probe = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10, solver="newton-cholesky"))
    expected = probe.fit(features.loc[train].to_numpy(), died[train]).decision_function(features.loc[validation].values)

    score = raw_inputs(Config(), icu_data, 0, CPU, "validation")
    np.testing.assert_allclose(score.per_patient["log_odds"], expected, atol=1e-3)
    assert score.metrics["auroc"] == pytest.approx(roc_auc_score(died[validation], expected))
    assert score.metrics["stays_ended_early"] == len(labelled[1]) - len(validation) > 0


@pytest.mark.parametrize(("changed_from", "same"), [(DAY, True), (DAY - 300, False)])
def test_the_probe_sees_exactly_the_first_24_hours(hirid_raw, icu_data, tmp_path, changed_from, same):
    raw = shutil.copytree(hirid_raw, tmp_path / "raw")
    for part in (raw / "imputed_stage/parquet").iterdir():
        rows = pd.read_parquet(part)
        late = rows["patientid"].astype(str).isin(icu_data.manifest.splits["validation"])
        rows.loc[late & (rows["reldatetime"] >= changed_from), hirid.GRID.names] = 500
        rows.to_parquet(part)
    prepare(hirid.SOURCE, raw, tmp_path / "changed")

    before, after = (
        RECIPE.build(Config(), data, 0, CPU).score("validation").per_patient["log_odds"]
        for data in (icu_data, Shards(tmp_path / "changed"))
    )
    assert torch.equal(before, after) == same
