"""Fits each kind of head on training cases. Validation cases tune each, and choose among them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import logit

from medsweep_datasets import Shards
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS, scaling_of
from medsweep_datasets.icu.static import static_width
from medsweep_datasets.icu.stays import grid_of
from medsweep_models.icu.heads.cases import Cases
from medsweep_models.icu.heads.head import Head, LastValue, Trees
from medsweep_models.icu.heads.summaries import OF_A_VARIABLE
from medsweep_models.icu.heads.trees import fit_trees
from medsweep_models.metrics.linear_probe import PENALTIES, Targets, along_penalties

FOLDS = 3
BROADEST = "mean_all"

_CLEARLY_NEARER = 0.8
_TOWARDS_NO_CALIBRATION = 10.0  # a penalty, which matters only where there are few events


@dataclass(frozen=True)
class Kind:
    label: str
    on_inputs: bool
    on_latents: bool
    is_linear: bool
    has_trees: bool


# By the key under which each is stored.
KINDS = {
    "linear_latents": Kind("linear on the latents", False, True, True, False),
    "linear_inputs": Kind("linear on the inputs", True, False, True, False),
    "trees_inputs": Kind("trees on the inputs", True, False, False, True),
    "mean_inputs": Kind("linear and trees on the inputs", True, False, True, True),
    "linear_all": Kind("linear on inputs and latents", True, True, True, False),
    "trees_all": Kind("trees on inputs and latents", True, True, False, True),
    "mean_all": Kind("linear and trees on inputs and latents", True, True, True, True),
}


@dataclass(frozen=True)
class Choice:
    chosen: str
    heads: dict[str, Head]
    losses: dict[str, float]  # on validation, over all times


def choose_head(data: Shards, train: Cases, validation: Cases, latents_saw_labels: bool) -> Choice:
    """A risk is calibrated on validation cases. The chosen one also gets training cases, each predicted by a head that
    was fitted without its patient.

    Latents that learnt those cases' labels cannot predict them so. Their head is then corrected by as much as those
    cases change the calibration of the same kind of head on the inputs.
    """
    fitter = _Fitter(data, train, validation)
    raw = {key: fitter.head(kind) for key, kind in KINDS.items()}
    heads = {key: fitter.calibrated(head, [(head, validation)]) for key, head in raw.items()}
    of_cases = {key: fitter.losses(head(validation.features), validation.labels) for key, head in heads.items()}
    losses, chosen = {key: float(own.mean()) for key, own in of_cases.items()}, best_head(of_cases, validation.patients)
    if fitter.is_binary:
        twin = f"{chosen.partition('_')[0]}_inputs" if latents_saw_labels else chosen
        folds = (train.patients % FOLDS == fold for fold in range(FOLDS))
        held_out = [
            (_Fitter(data, train[~rows], fitter).head(KINDS[twin]), train[rows])
            for rows in folds
            if len(np.unique(train.labels[~rows])) > 1
        ]
        whole = fitter.calibrated(raw[twin], [(raw[twin], validation), *held_out]).calibration
        change = np.subtract(whole, heads[twin].calibration)
        heads[chosen] = replace(heads[chosen], calibration=tuple((heads[chosen].calibration + change).tolist()))
    return Choice(chosen, heads, losses)


def best_head(losses: dict[str, np.ndarray], patients: np.ndarray) -> str:
    """The broadest head, unless another leads it by two standard errors. With few events the least loss is luck."""

    def leads(key: str) -> bool:
        gains = losses[BROADEST] - losses[key]
        return gains.sum() > 2 * np.linalg.norm(np.bincount(patients, gains - gains.mean()))

    return min(filter(leads, losses), key=lambda key: losses[key].mean(), default=BROADEST)


class _Fitter:
    """`tuning` is the cases that pick each penalty and number of trees, or a fitter whose picks are taken over."""

    def __init__(self, data: Shards, cases: Cases, tuning: "Cases | _Fitter") -> None:
        outcome, self._cases, self._tuning = outcome_of(data.manifest), cases, tuning
        self.is_binary = bool(outcome and outcome.kind == "binary")
        self._inputs_from = 1 + static_width(data.manifest)
        self._latents_from = self._inputs_from + len(OF_A_VARIABLE) * len(grid_of(data).variables)
        if self.is_binary:
            self._blank = replace(
                standardising(cases), centre=float(logit((cases.labels.sum() + 0.5) / (len(cases) + 1)))
            )
        else:
            self._blank = replace(standardising(cases), start=self._best_last_value(data))
        self._parts: dict[Kind, Head] = {}
        self.picks: dict[Kind, float] = {}

    def head(self, kind: Kind) -> Head:
        if not (kind.is_linear and kind.has_trees):
            return self._part(kind)
        linear, boosted = self._part(replace(kind, has_trees=False)), self._part(replace(kind, is_linear=False))
        trees = boosted.trees and replace(boosted.trees, leaves=boosted.trees.leaves / 2)
        intercept = (linear.intercept + boosted.intercept) / 2
        return replace(linear, weights=linear.weights / 2, intercept=intercept, trees=trees)

    def loss(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        return float(self.losses(outputs, labels).mean())

    def losses(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, outputs) - labels * outputs if self.is_binary else abs(outputs - labels)

    def calibrated(self, head: Head, held_out: list[tuple[Head, Cases]]) -> Head:
        """On the outputs of each of these heads for its cases."""
        if not self.is_binary:
            return replace(head, is_never_negative=bool((self._cases.labels >= 0).all()))
        return calibrated(head, held_out)

    def _part(self, kind: Kind) -> Head:
        if (kind := replace(kind, label="")) not in self._parts:
            place = np.arange(len(self._blank.mean))
            is_taken = np.where(place < self._latents_from, kind.on_inputs, kind.on_latents)
            is_taken = (is_taken | (place < self._inputs_from)) & (self._blank.scale > 0) | (place == 0)
            # A head on the latents alone gets no input, so that it shows what they hold.
            blank = self._blank if kind.on_inputs else replace(self._blank, start=None)
            self._parts[kind] = (self._linear if kind.is_linear else self._trees)(kind, blank, place[is_taken])
        return self._parts[kind]

    def _linear(self, kind: Kind, blank: Head, columns: np.ndarray) -> Head:
        x, labels = map(torch.from_numpy, _labelled(blank, self._cases, columns))
        targets, tuning = (Targets.of_events if self.is_binary else Targets.of_numbers)(labels), self._tuning
        # A patient's cases say much the same, so each penalty is for as many as a patient has.
        repeats = len(labels) / len(np.unique(self._cases.ids))
        penalties = [repeats * penalty for penalty in PENALTIES] if isinstance(tuning, Cases) else [tuning.picks[kind]]
        best, least = blank, np.inf
        for penalty, (own, intercept) in zip(penalties, along_penalties(x, targets, penalties), strict=True):
            weights = np.zeros(len(blank.mean))
            weights[columns] = own
            head = replace(blank, weights=weights, intercept=intercept.item())
            if (loss := self.loss(head(tuning.features), tuning.labels) if isinstance(tuning, Cases) else 0) >= least:
                break
            best, least, self.picks[kind] = head, loss, penalty
        return best

    def _trees(self, kind: Kind, blank: Head, columns: np.ndarray) -> Head:
        tuning = self._tuning
        stop = _labelled(blank, tuning, columns) if isinstance(tuning, Cases) else int(tuning.picks[kind])
        trees, intercept = fit_trees(_labelled(blank, self._cases, columns), self._cases.patients, self.is_binary, stop)
        self.picks[kind] = len(trees.leaves) if trees else 0
        placed = trees and Trees(columns[trees.features], trees.thresholds, trees.leaves)
        return replace(blank, intercept=intercept, trees=placed)

    def _best_last_value(self, data: Shards) -> LastValue | None:
        """The variable whose last value is nearest to the label, if it is clearly nearer than the labels' median."""
        (mean, std), cases = (scaling_of(data)[name] for name in ("mean", "std")), self._cases
        last_values = [
            LastValue(variable.name, self._inputs_from + column, mean[column], std[column], variable.scale == "log")
            for column, variable in enumerate(grid_of(data).variables)
        ]

        def error(start: LastValue | None) -> float:
            return self.loss(start(cases.features) if start else np.median(cases.labels), cases.labels)

        best = min(last_values, key=error)
        return best if error(best) < _CLEARLY_NEARER * error(None) else None


def calibrated(head: Head, held_out: list[tuple[Head, Cases]], by_time: bool = True) -> Head:
    """A risk's head, on the log-odds of each of these heads for its cases."""
    # From each head's own centre, because a fold that holds more of the events leaves fewer to its head.
    parts = ((own(c.features) - own.centre, head.time_terms(c.features), c.labels, c.ids) for own, c in held_out)
    apart, of_time, labels, ids = map(np.concatenate, zip(*parts, strict=True))
    terms = np.column_stack([apart, apart * of_time[:, 0], of_time])
    terms *= [len(np.unique(ids[term != 0])) >= FEWEST_PATIENTS for term in terms.T]
    terms[:, 1:] *= by_time
    targets = Targets(torch.tensor(labels), torch.tensor(head.centre + apart))
    ((weights, intercept),) = along_penalties(torch.tensor(terms), targets, [_TOWARDS_NO_CALIBRATION])
    return replace(head, calibration=(*weights.tolist(), intercept.item()))


def standardising(cases: Cases) -> Head:
    """A head that gives 0. It keeps no mean or deviation that comes from under 10 patients."""
    features, patients = cases.features, cases.patients
    order = np.argsort(patients, kind="stable")
    is_unusual = features[order] != np.median(features, axis=0)
    having = np.logical_or.reduceat(is_unusual, np.unique(patients[order], return_index=True)[1]).sum(0)
    mean, std = features.mean(0, dtype=np.float64), features.std(0, dtype=np.float64)
    is_used = (having >= FEWEST_PATIENTS) & (std > 1e-5 * abs(mean))
    return Head(mean * is_used, is_used / np.where(is_used, std, 1), np.zeros(len(mean)))


def _labelled(blank: Head, cases: Cases, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardised features, and what is left of the labels after the head's start."""
    return blank.standardise(cases.features)[:, columns], cases.labels - blank(cases.features)
