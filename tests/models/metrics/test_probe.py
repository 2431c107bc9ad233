import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from medsweep_models.metrics.auroc import auroc
from medsweep_models.metrics.average_precision import average_precision
from medsweep_models.metrics.linear_probe import probe_log_odds


def test_each_probe_matches_scikit_learn_beside_a_broken_one():
    rng = np.random.default_rng(0)
    features = rng.standard_t(2, (4, 400, 12))
    positive = features[0, :300, 0] + rng.normal(size=300) > 1.5
    features[1, :, 3] = 7.0  # constant
    features[2, :300, 5] = positive  # separable
    features[3, 0, 0] = np.nan
    fit, query = torch.tensor(features[:, :300]), torch.tensor(features[:, 300:])
    found = probe_log_odds(fit, torch.tensor(positive), query)

    for model in range(3):
        reference = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-12, solver="newton-cholesky"))
        expected = reference.fit(fit[model].numpy(), positive).decision_function(query[model].numpy())
        np.testing.assert_allclose(found[model], expected, atol=1e-5)
    assert found[3].isnan().all()


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans())))
def test_ranking_metrics_match_scikit_learn_with_ties(cases):
    risk, positive = (torch.tensor(column) for column in zip(*cases, (2, True), (3, False), strict=True))
    assert auroc(risk.double(), positive).item() == pytest.approx(roc_auc_score(positive, risk))
    assert average_precision(risk.double(), positive).item() == pytest.approx(average_precision_score(positive, risk))
