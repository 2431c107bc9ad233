"""A user's network's own prediction of the outcome, calibrated on validation patients and scored like a head."""

from dataclasses import replace
from typing import Any

import numpy as np

from medsweep_datasets.shards.manifest import Split
from medsweep_models.icu.heads.cases import CaseSource, cases_to_fit
from medsweep_models.icu.heads.fitting import calibrated, standardising
from medsweep_models.icu.heads.head import Head
from medsweep_models.icu.readout import Predictor, assessment
from medsweep_models.own.icu.served import Served
from medsweep_models.own.icu.wrapper import head_features
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.protocols.readout import Assessment, Fitted

_UNCLIPPED = 2.0**-60  # a scale at which no output is as far as a head clips


def fit(trial: ModuleTrial) -> Fitted:
    served = Served(trial)
    if not (weights := served.prediction):
        return {}
    outcome = served.stays.outcome
    assert outcome
    prediction: dict[str, Any] = {"weights": weights, "is_probability": False}
    cases = cases_to_fit(case_source(served, prediction), "validation")
    cases = replace(cases, features=cases.features[:, [0, -1]])
    if outcome.kind == "binary" and ((own := cases.features[:, 1]) >= 0).all() and (own <= 1).all():
        prediction["is_probability"] = True
        cases.features[:, 1] = head_features({**prediction, "weights": [1]}, own[:, None], np.arange(len(own)))[:, 1]
    time = standardising(cases)
    head = Head(time.mean * [1, 0], np.array([time.scale[0], _UNCLIPPED]), np.array([0, 1 / _UNCLIPPED]))
    if outcome.kind == "binary":
        # Steps are scored together, so a calibration that depended on the time would change their score.
        head = replace(head, centre=float(cases.features[:, 1].mean()))
        head = calibrated(head, [(head, cases)], by_time=not outcome.per_step)
    return {"prediction": prediction, "head": head.as_json()}


def assess(trial: ModuleTrial, fitted: Fitted, split: Split, is_detailed: bool) -> Assessment:
    name = "the network's own output" + ", calibrated" * any(fitted["head"]["calibration"])
    source = case_source(Served(trial), fitted["prediction"])
    return assessment(source, {name: predictor(fitted)}, name, split, is_detailed)


def predictor(fitted: Fitted) -> Predictor:
    head = Head.from_json(fitted["head"])
    return lambda features: head(features[:, [0, -1]])


def case_source(served: Served, prediction: dict[str, Any]) -> CaseSource:
    """Its features have the static inputs between the head's two, for the report's groups."""
    variables = served.stays.values.shape[1]

    def features(inputs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        time, own = head_features(prediction, served.outputs(inputs), steps).T
        return np.column_stack([time, inputs[steps, 2 * variables :], own])

    return CaseSource(served.trial.data, served.horizon, features, served.trial.device)
