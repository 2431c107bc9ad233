"""A prediction's scores: over all cases, by the hour, by static group, and as curves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from medsweep_datasets import Shards
from medsweep_datasets.icu.outcome import Outcome
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS
from medsweep_datasets.icu.static import static_inputs_of
from medsweep_datasets.shards.units import unit_of
from medsweep_models.icu.heads.cases import Cases
from medsweep_models.icu.probe import ABSOLUTE_ERROR, STATISTICS
from medsweep_models.metrics.bootstrap import estimate_text
from medsweep_models.metrics.calibration import brier, calibration_slope, observed_over_expected
from medsweep_models.metrics.resampling import statistic_of
from medsweep_models.protocols.readout import Curve, ResultTable
from medsweep_models.protocols.recipe import Objective
from medsweep_models.protocols.trial import Score

AUROC, AVERAGE_PRECISION = (Objective(name, "max", statistic) for name, statistic in STATISTICS.items())
BRIER = Objective("brier", "min", lambda cases: brier(cases["log_odds"], cases["label"]))
# These two are best at 1, and rank nothing.
SLOPE = Objective("calibration_slope", "max", lambda cases: calibration_slope(cases["log_odds"], cases["label"]))
RATIO = Objective(
    "observed_over_expected", "max", lambda cases: observed_over_expected(cases["log_odds"], cases["label"])
)
ERROR = Objective(ABSOLUTE_ERROR, "min")

MOST_GROUPS = 24

_CURVE_BINS, _CALIBRATION_BINS = 60, 10


def ranking(outcome: Outcome) -> Objective:
    return AUROC if outcome.kind == "binary" else ERROR


def score_of(outcome: Outcome, outputs: np.ndarray, labels: np.ndarray, ids: Sequence[str], task: str = "") -> Score:
    """`outputs` are log-odds or numbers."""
    found, truth = torch.tensor(outputs, dtype=torch.float64), torch.tensor(labels)
    columns, objectives = {"prediction": found, ABSOLUTE_ERROR: (found - truth).abs()}, [ERROR]
    if outcome.kind == "binary":
        columns, objectives = {"log_odds": found, "label": truth == 1}, [AUROC, AVERAGE_PRECISION, BRIER]
    metrics = {one.name: statistic_of(one)(columns).item() if len(truth) else np.nan for one in objectives}
    return Score(metrics, ids, columns, task)


def by_group(
    name: str, caption: str, outcome: Outcome, groups: Mapping[str, tuple[np.ndarray, Cases]], data: Shards
) -> ResultTable:
    """`name` heads the first column too. Each group has its outputs and its cases."""
    is_binary, unit = outcome.kind == "binary", unit_of(data.manifest)
    objectives = [AUROC, BRIER, SLOPE if name == "hour" else RATIO] if is_binary else [ERROR]
    has_more_cases = any(len(np.unique(cases.ids)) < len(cases) for _, cases in groups.values())
    rows: list[list[Any]] = []
    for group, (outputs, cases) in groups.items():
        if (patients := len(np.unique(cases.ids))) >= FEWEST_PATIENTS:
            score = score_of(outcome, outputs, cases.labels, cases.ids.tolist())
            counts = [patients, *[len(cases)] * has_more_cases, *[int(cases.labels.sum())] * is_binary]
            rows.append([group, *counts, *(estimate_text(one, score, unit)[0] for one in objectives)])
    header = [name, unit, *["cases"] * has_more_cases, *["events"] * is_binary, *(one.name for one in objectives)]
    return ResultTable(f"by_{name}", caption, header, rows)


def static_groups(cases: Cases, data: Shards) -> Iterator[tuple[str, np.ndarray]]:
    """Each category, and three ranges of each number that meet half a deviation from its mean."""
    columns = iter(cases.features[:, 1:].T)
    for one in static_inputs_of(data.manifest):
        if one.categories:
            groups = {category: next(columns) == 1 for category in one.categories}
        elif one.is_flag:
            scaled = next(columns)
            groups = {"0": scaled < 0, "1": scaled > 0}
        else:
            scaled, (low, high) = next(columns), (f"{one.mean + side * one.std:.3g}" for side in (-0.5, 0.5))
            between = (abs(scaled) <= 0.5) & (scaled != 0)
            groups = {f"under {low}": scaled < -0.5, f"{low} to {high}": between, f"over {high}": scaled > 0.5}
        yield from ((f"{one.name}: {name}", rows) for name, rows in _covering(groups, cases.ids).items())


def _covering(groups: dict[str, np.ndarray], ids: np.ndarray) -> dict[str, np.ndarray]:
    """Groups of 10 patients or more that leave no one out, whose outcome a subtraction would tell."""
    sizes = {name: len(np.unique(ids[rows])) for name, rows in groups.items()}
    large = {name: rows for name, rows in groups.items() if sizes[name] >= FEWEST_PATIENTS}
    if not large or not (rest := ~np.any([*large.values()], axis=0)).any():
        return large
    if len(np.unique(ids[rest])) >= FEWEST_PATIENTS:
        return large | {"other or unknown": rest}
    largest = max(large, key=sizes.__getitem__)
    merged = large.pop(largest) | rest
    return large | {f"{largest}, and a few others": merged}


def curves(outcome: Outcome, outputs: np.ndarray, cases: Cases) -> list[Curve]:
    coarse = _bins(outputs, cases, _CALIBRATION_BINS)
    if len(coarse) < 2:
        return []
    if outcome.kind == "number":
        points = [(outputs[rows].mean(), cases.labels[rows].mean()) for rows in coarse]
        return [Curve("Calibration", "mean prediction", "mean outcome", points)]
    events, counts = np.cumsum(
        [(cases.labels[rows].sum(), len(rows)) for rows in _bins(outputs, cases, _CURVE_BINS)], 0
    ).T
    if not 0 < events[-1] < counts[-1]:
        return []
    found, alarms = events / events[-1], (counts - events) / (counts - events)[-1]
    risks = torch.tensor(outputs).sigmoid().numpy()
    return [
        Curve("ROC", "1 - specificity", "sensitivity", [(0, 0), *zip(alarms, found, strict=True)]),
        Curve("Precision and recall", "recall", "precision", [*zip(found, events / counts, strict=True)], False),
        Curve(
            "Calibration",
            "mean risk",
            "share with an event",
            [(risks[r].mean(), cases.labels[r].mean()) for r in coarse],
        ),
    ]


def _bins(outputs: np.ndarray, cases: Cases, most: int) -> list[np.ndarray]:
    """Cases of like output, from the highest down, with at least 10 patients in each. Ties stay together."""
    order, patients = np.argsort(-outputs, kind="stable"), cases.patients
    edges = np.unique(np.searchsorted(-outputs[order], np.quantile(-outputs, np.arange(1, most) / most), "right"))
    bins, waiting = list[np.ndarray](), order[:0]
    for rows in np.split(order, edges):
        if len(np.unique(patients[waiting := np.concatenate([waiting, rows])])) >= FEWEST_PATIENTS:
            bins, waiting = [*bins, waiting], order[:0]
    return [*bins[:-1], np.concatenate([*bins[-1:], waiting])]
