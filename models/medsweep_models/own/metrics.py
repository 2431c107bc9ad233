"""From the values that the user's `score` gave to metrics, and to each patient's values, which give intervals."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.shards.manifest import OWN_DATA
from medsweep_models.own.data.examples import Examples
from medsweep_models.own.parts import Parts, named
from medsweep_models.protocols.trial import Score

MOST_CLASSES = 32  # that each get a metric of their own


def score_from(
    values: Mapping[str, Tensor], patients: Sequence[str], parts: Parts, data: Shards, examples: Examples
) -> Score:
    objective, count = parts.objective, len(patients)
    rows = {name: value.double().reshape(count, -1) for name, value in values.items() if value.shape[:1] == (count,)}
    metrics: dict[str, Any] = {name: value for name, value in values.items() if name not in rows}
    for name, value in values.items():
        is_broadcast = examples.split == "validation" and count > MOST_CLASSES and value.shape == (count, count)
        if is_broadcast or (name == objective.name and name in metrics and value.numel() > 1):
            raise InputError(
                f"{named('score', parts.score)} gave {name} the shape {tuple(value.shape)}. It must be one number, or "
                f"one for each of the {count:,} examples."
            )

    widths = {own.shape[1] for own in rows.values()}
    if objective.statistic and len(widths) == 1 and max(widths) > 1:  # a value for each step, or each label
        is_known = ~torch.stack([*rows.values()]).isnan().any(0)
        patients = np.array(patients)[is_known.nonzero()[:, 0].numpy()].tolist()
        columns = {name: own[is_known] for name, own in rows.items()}
    else:
        columns = {name: column for name, own in rows.items() for name, column in _columns(name, own).items()}
        if not (objective.statistic and _has_several_outcomes(data)):
            patients, columns = _patients_means(patients, columns)
    if objective.statistic:
        metrics[objective.name] = _statistic(objective.statistic, columns)
    else:
        metrics |= {name: column.nanmean() for name, column in columns.items()}
    if objective.name not in metrics:
        raise InputError(
            f"{named('score', parts.score)} gave {', '.join(metrics)}, and not the objective {objective.name}."
        )
    return Score(metrics, patients if columns else (), columns, getattr(examples, "task", ""))


def _columns(name: str, rows: Tensor) -> dict[str, Tensor]:
    """An example's several values, such as each class's Dice, are averaged. NaN is a class that it lacks."""
    classes = range(rows.shape[1]) if 1 < rows.shape[1] <= MOST_CLASSES else ()
    return {name: rows.nanmean(1), **{f"{name}_{place}": rows[:, place] for place in classes}}


def _patients_means(patients: Sequence[str], columns: dict[str, Tensor]) -> tuple[list[str], dict[str, Tensor]]:
    distinct, places = np.unique(patients, return_inverse=True)

    def total(values: Tensor) -> Tensor:
        return torch.from_numpy(np.bincount(places, values.numpy(), len(distinct)))

    known = {name: ~column.isnan() for name, column in columns.items()}
    return distinct.tolist(), {name: total(columns[name].where(own, 0)) / total(own) for name, own in known.items()}


def _has_several_outcomes(data: Shards) -> bool:
    """Whether a patient may, in several stays or at each step. In a mean, a fatal stay would score the earlier ones."""
    if data.manifest.kind != KIND:
        return data.manifest.kind == OWN_DATA
    counts, splits, outcome = data.manifest.counts, data.manifest.splits, outcome_of(data.manifest)
    return bool(outcome and outcome.per_step) or any(counts[split]["stays"] > len(ids) for split, ids in splits.items())


def _statistic(statistic: Callable[[Mapping[str, Tensor]], Tensor], per_patient: Mapping[str, Tensor]) -> float:
    """With a leading axis, so that one which the bootstrap could not use fails now and not after the search."""
    contract = (
        f"The statistic gets a dict of tensors of (resamples, patients), with the keys {list(per_patient)}, "
        "and must give a tensor of (resamples,)."
    )
    try:
        found = statistic({name: column.expand(2, -1).contiguous() for name, column in per_patient.items()})
    except Exception as error:  # the user's code, whose message may quote a patient's score
        raise InputError(f"{contract} It raised {type(error).__name__}.") from error
    if not isinstance(found, Tensor) or found.shape != (2,):
        raise InputError(f"{contract} For a metric of another library, let `score` give it as one number.")
    return found[0].item()
