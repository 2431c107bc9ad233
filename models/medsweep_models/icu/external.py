"""A registered ICU model on stays that it was not swept on."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from medsweep_datasets import InputError, Shards
from medsweep_datasets.errors import blaming
from medsweep_datasets.icu.horizon import cohort_at, default_horizon, require_enough_stays, task_of
from medsweep_datasets.icu.outcome import outcome_of
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.scaling import scaling_of
from medsweep_datasets.icu.stays import has_labels
from medsweep_datasets.raw.names import plain
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.shards.manifest import Scored, Split, splits_in
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu import recipe
from medsweep_models.icu.heads.scoring import BRIER, RATIO, SLOPE, score_of
from medsweep_models.icu.matching import as_model_rows, model_columns, unknown_static
from medsweep_models.icu.objectives import BASELINES, PER_PATIENT
from medsweep_models.icu.probe_inputs import ProbeInputs, probe_inputs
from medsweep_models.icu.raw_rows import Predict, encoding_through, outcome_through
from medsweep_models.icu.scores import patient_scores
from medsweep_models.icu.windows import in_batches
from medsweep_models.protocols.recipe import Objective
from medsweep_models.protocols.trial import Score, joined

_CPU = torch.device("cpu")


def objectives(model: RegisteredModel, data: Shards) -> list[list[Objective]]:
    """For each table."""
    main = [objective for objective in PER_PATIENT if not objective.why_not_on(data)]
    return [main, [BRIER, SLOPE, RATIO]] if _output(model, data) == "risk" else [main]


def method(model: RegisteredModel, data: Shards, split: Scored) -> str:
    """What the scores mean, for the user."""
    taken = model_columns(model, data, needs_its_scales=not has_labels(data))
    absent = [name for column, name in enumerate(_grid(model).names) if column not in taken]
    sentences = [f"It lacks {', '.join(absent)}, which the model takes as never measured."] * bool(absent)
    sentences += unknown_static(model, data, split)
    if (outcome := outcome_of(data.manifest)) is None:
        return " ".join([*sentences, "With no labels, the model restores values that are hidden from it."])
    parts, steps = _cases(model, data, split), _steps(model, data)
    ids, labels = [id for part in parts for id in part.ids], torch.cat([part.labels for part in parts]).numpy()
    sentences.append(f"The outcome {task_of(data, steps, ids, sum(part.stays for part in parts), labels)}.")
    if not outcome.per_step:
        ended = sum(part.ended for part in parts)
        sentences.append(f"That time is the model's own, and {ended:,} stays that were over are not scored.")
    if output := _output(model, data):
        sentences.append(f"The model's score is that of its own {output}, unchanged.")
    elif scored := _scored_output(model, data):
        sentences.append(f"The model's score is that of its own output {scored['column']}.")
    if split != "all":
        sentences.append("A probe is fitted anew on this data set's training split, and is not the model's.")
    if output and plain(own := model.settings["outcome"]["name"]) != plain(outcome.name):
        return " ".join(sentences) + f"\nThe model predicts {own}. Its row means nothing unless that is {outcome.name}."
    return " ".join(sentences)


def score(model: RegisteredModel, data: Shards, split: Scored) -> dict[str, Score]:
    """By the name of their row, with the model's first. On all splits, nothing is fitted."""
    columns, name = model_columns(model, data, needs_its_scales=not has_labels(data)), data.manifest.name
    encode = encoding_through(_on_rows(model.predict, model, data), data)
    if not has_labels(data):
        if not model.can_decode or -1 in columns:
            raise InputError(
                f"{name} has no labels, and this model has no decoder to impute it with. Prepare it with --label."
            )
        each = [_refitted(model, encode, data, own) for own in splits_in(split) if data.manifest.splits[own]]
        return {row: joined([scores[row] for scores in each]) for row in each[0]}
    if split == "all":
        if not (frozen := _frozen(model, encode, data, split)):
            raise InputError(
                f"This model does not predict an outcome like that of {name}. Give --split test, "
                "which fits a probe on its latents."
            )
        return frozen
    refitted = _refitted(model, encode, data, split)
    return _frozen(model, encode, data, split) | refitted


def _frozen(model: RegisteredModel, encode: Encode, data: Shards, split: Scored) -> dict[str, Score]:
    """Empty if the model has no prediction of its own for this kind of outcome."""
    if not _output(model, data):
        own_scores = [_own_score(model, encode, data, own) for own in splits_in(split) if _scored_output(model, data)]
        return {"model": joined(own_scores)} if own_scores else {}
    predict = _on_rows(lambda rows: model.predict_with_outcome(rows)[1], model, data)
    scores = [
        score_of(cases.outcome, outcome_through(predict, data, cases), cases.labels.numpy(), cases.ids)
        for cases in _cases(model, data, split)
    ]
    return {"model": joined(scores)}


def _refitted(model: RegisteredModel, encode: Encode, data: Shards, split: Split) -> dict[str, Score]:
    task, columns = _task(model, data), model_columns(model, data)
    recipe.check(task, data)

    def decode(latents: Tensor) -> Tensor:
        return torch.from_numpy(_rescaled(model.decode(latents[0].numpy())[..., columns], model, data, columns))[None]

    (found,) = patient_scores(encode, decode, task, data, split, _CPU)
    probed = "outputs" if _scored_output(model, data) or "inputs" in model.settings else "latents"
    baselines = {baseline.name: baseline.score(task, data, 0, _CPU, split) for baseline in BASELINES}
    rows = {f"refitted probe on its {probed}" if has_labels(data) else "model": found}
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


def _steps(model: RegisteredModel, data: Shards) -> int:
    outcome = outcome_of(data.manifest)
    return default_horizon(data) if outcome and outcome.per_step else _horizon(model)


def _cases(model: RegisteredModel, data: Shards, split: Scored) -> list[ProbeInputs]:
    splits = (own for own in splits_in(split) if data.manifest.splits[own])
    return [data.cached(probe_inputs, own, _steps(model, data), _CPU, True) for own in splits]


def _output(model: RegisteredModel, data: Shards) -> str | None:
    """That of the model's head, if the data's outcome is of its kind."""
    outcome, own = outcome_of(data.manifest), model.settings["output"] and model.settings["outcome"]
    is_alike = outcome and own and (outcome.kind, outcome.per_step) == (own["kind"], own["per_step"])
    return model.settings["output"] if is_alike else None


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
    batches = in_batches(torch.from_numpy(cohort.inputs))
    risk = torch.cat([encode(batch)[0, :, scored["step"], column] for batch in batches])
    return Score({}, cohort.ids, {"log_odds": risk.double(), "label": torch.from_numpy(cohort.died)})


def _on_rows(predict: Predict, model: RegisteredModel, data: Shards) -> Predict:
    """For the data's `raw_rows`."""

    def matched(rows: pd.DataFrame) -> pd.DataFrame:
        with blaming(data.manifest.name):
            return predict(as_model_rows(model, data, rows))

    return matched


def _rescaled(values: np.ndarray, model: RegisteredModel, data: Shards, columns: list[int]) -> np.ndarray:
    """From the model's scaling to the data's."""
    ours, theirs = model.settings["scaling"], scaling_of(data)
    unscaled = values * np.array(ours["std"])[columns] + np.array(ours["mean"])[columns]
    return ((unscaled - theirs["mean"]) / theirs["std"]).astype(np.float32)
