"""A registered ICU model on stays that it was not swept on."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from medsweep_datasets import InputError, Shards
from medsweep_datasets.errors import blaming
from medsweep_datasets.icu.horizon import cohort_at, require_enough_stays
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.scaling import scaling_of
from medsweep_datasets.icu.stays import grid_of, has_labels
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu import recipe
from medsweep_models.icu.inference import encoding_through
from medsweep_models.icu.matching import model_columns
from medsweep_models.icu.objectives import BASELINES, PER_PATIENT
from medsweep_models.icu.probe import inputs_of
from medsweep_models.icu.scores import patient_scores
from medsweep_models.icu.windows import in_batches
from medsweep_models.protocols.recipe import Objective
from medsweep_models.protocols.trial import Score

_CPU = torch.device("cpu")


def objectives(model: RegisteredModel, data: Shards) -> list[Objective]:
    return [objective for objective in PER_PATIENT if not objective.why_not_on(data)]


def method(model: RegisteredModel, data: Shards, split: Split) -> str:
    """What the scores mean, for the user."""
    taken = model_columns(model, data)
    absent = [name for column, name in enumerate(_grid(model).names) if column not in taken]
    sentences = [f"It lacks {', '.join(absent)}, which the model takes as never measured."] * bool(absent)
    if (outcome := outcome_of(data.manifest)) is None:
        return " ".join([*sentences, "With no labels, the model restores values that are hidden from it."])
    cases = inputs_of(_task(model, data), data, split, _CPU)[1]
    sentences.append(f"The outcome {cases.task}.")
    if not outcome.per_step:
        sentences.append(f"That time is the model's own, and {cases.ended:,} stays that were over are not scored.")
    if scored := _scored_output(model, data):
        sentences.append(f"The model's score is that of its own output {scored['column']}.")
    return " ".join([*sentences, "A probe is fitted anew on this data set's training split, and is not the model's."])


def score(model: RegisteredModel, data: Shards, split: Split) -> dict[str, Score]:
    """By the name of their row, with the model's first."""
    columns = model_columns(model, data)
    encode, name = _encoder(model, data, columns), data.manifest.name
    task = _task(model, data)
    if not (has_labels(data) or model.can_decode):
        raise InputError(
            f"{name} has no labels, and this model has no decoder to impute with. Prepare it with --label."
        )
    recipe.check(task, data)

    def decode(latents: Tensor) -> Tensor:
        return torch.from_numpy(_rescaled(model.decode(latents[0].numpy())[..., columns], model, data, columns))[None]

    (found,) = patient_scores(encode, decode, task, data, split, _CPU)
    if not has_labels(data):
        rows = {"model": found}
    elif _scored_output(model, data):
        rows = {"model": _own_score(model, encode, data, split), "refitted probe on its outputs": found}
    else:
        rows = {"refitted probe on its latents": found}
    baselines = {baseline.name: baseline.score(task, data, 0, _CPU, split) for baseline in BASELINES}
    return rows | {name: found for name, found in baselines.items() if found.metrics}


def _task(model: RegisteredModel, data: Shards) -> SimpleNamespace:
    """In place of a configuration."""
    outcome, hours = outcome_of(data.manifest), None
    if outcome and not outcome.per_step:
        steps = _horizon(model)
        require_enough_stays(data, steps, lambda _: "That is this model's horizon, so it cannot be scored on them.")
        hours = steps * _grid(model).step_minutes / 60
    elif outcome and not model.settings["is_causal"]:
        raise InputError(f"A model of release 0.1.0 looks ahead, so it cannot be scored on each step's {outcome.name}.")
    return SimpleNamespace(window=1, probe_hours=hours)


def _grid(model: RegisteredModel) -> Grid:
    return Grid.from_dict(model.settings["grid"])


def _scored_output(model: RegisteredModel, data: Shards) -> dict | None:
    """The `column` and `step` of the model's own risk, if it gives one and the data has such an outcome."""
    outcome = outcome_of(data.manifest)
    return model.settings["scored_output"] if outcome and outcome.is_binary_per_stay else None


def _horizon(model: RegisteredModel) -> int:
    if model.settings["probe_steps"] is None:
        raise InputError(
            "This model does not record how long after admission it predicts, and the storage lacks its sweep's data. "
            "Set MEDSWEEP_STORAGE to that sweep's storage."
        )
    return model.settings["probe_steps"]


def _own_score(model: RegisteredModel, encode: Encode, data: Shards, split: Split) -> Score:
    scored, steps = _scored_output(model, data), _horizon(model)
    assert scored
    cohort, column = cohort_at(data, split, steps), int(scored["column"].removeprefix("z"))
    batches = in_batches(torch.from_numpy(cohort.values))
    risk = torch.cat([encode(batch)[0, :, scored["step"], column] for batch in batches])
    return Score({}, cohort.ids, {"log_odds": risk.double(), "label": torch.from_numpy(cohort.died)})


def _encoder(model: RegisteredModel, data: Shards, columns: list[int]) -> Encode:
    """The model on raw rows, made from the shards' values."""
    names, is_scaled = _grid(model).names, ~grid_of(data).columns_scaled_by("none")

    def encode(stays: Tensor) -> Tensor:
        # Shards fill what was not yet measured with their own mean, 0. The model must fill it with its own.
        unmeasured = (stays == 0).flatten(0, 1).numpy() & is_scaled

        def predict(rows: pd.DataFrame) -> pd.DataFrame:
            values = np.full((len(rows), len(names)), np.nan)
            values[:, columns] = np.where(unmeasured, np.nan, rows.iloc[:, 2:])
            with blaming(data.manifest.name):
                return model.predict(pd.concat([rows.iloc[:, :2], pd.DataFrame(values, columns=names)], axis=1))

        return encoding_through(predict, data)(stays)

    return encode


def _rescaled(values: np.ndarray, model: RegisteredModel, data: Shards, columns: list[int]) -> np.ndarray:
    """From the model's scaling to the data's."""
    ours, theirs = model.settings["scaling"], scaling_of(data)
    unscaled = values * np.array(ours["std"])[columns] + np.array(ours["mean"])[columns]
    return ((unscaled - theirs["mean"]) / theirs["std"]).astype(np.float32)
