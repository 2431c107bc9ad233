"""The ICU probe, as scikit-learn fits it."""

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from medsweep_models.icu.probe import tuned_penalty


def with_penalty(penalty):
    return make_pipeline(StandardScaler(), LogisticRegression(C=1 / penalty, tol=1e-10, solver="newton-cholesky"))


def probe_for(config, data):
    return with_penalty(tuned_penalty(config, data, torch.device("cpu")))
