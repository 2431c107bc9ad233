"""The DGP-VAE paper's mortality probe: a linear SVM on every latent mean of a series, standardised.

The paper cuts whole stays into series, so long stays count many times and a stay's end is seen. Here each stay that
is still going at the horizon gives one series, the last before it.
"""

import math

import numpy as np
import torch

from medsweep_datasets import Shards
from medsweep_datasets.icu.horizon import cohort_at
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu.windows import in_batches


def series_auroc(encode: Encode, data: Shards, split: Split, horizon: int, fitted_stays: int) -> float:
    """Fitted on a sample of the training split's stays. NaN unless each side has a death and a survivor."""
    from sklearn.metrics import roc_auc_score  # late, so that training does without it
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    fitted_on, scored = cohort_at(data, "train", horizon, fitted_stays), cohort_at(data, split, horizon)
    if len(set(fitted_on.died)) < 2 or len(set(scored.died)) < 2:
        return math.nan
    probe, steps = make_pipeline(StandardScaler(), SVC(kernel="linear", C=1)), data.manifest.settings["series"]
    probe.fit(_last_series(encode, fitted_on.inputs, steps), fitted_on.died)
    return float(roc_auc_score(scored.died, probe.decision_function(_last_series(encode, scored.inputs, steps))))


def _last_series(encode: Encode, stays: np.ndarray, steps: int) -> np.ndarray:
    batches = in_batches(torch.from_numpy(stays))
    return torch.cat([encode(batch)[0, :, -steps:].flatten(1).cpu() for batch in batches]).numpy()
