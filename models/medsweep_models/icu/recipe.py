"""Makes a recipe of an autoencoder. Its config needs `latent_dim`, `window`, `probe_hours` and `skip_unobserved`."""

import math
from dataclasses import fields
from functools import partial
from typing import Any

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.horizon import require_enough_stays
from medsweep_datasets.icu.outcome import label_counts, outcome_of
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS
from medsweep_datasets.icu.stays import KIND, grid_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding import estimates
from medsweep_models.autoencoding.exact import exact_scores
from medsweep_models.autoencoding.model import NewModel
from medsweep_models.autoencoding.trial import check_workers, untrained_encoder
from medsweep_models.icu.concepts import concept_sample, has_concepts
from medsweep_models.icu.objectives import BASELINES, OBJECTIVES
from medsweep_models.icu.probe import probe_steps
from medsweep_models.icu.series_probe import series_auroc
from medsweep_models.icu.trial import IcuTrial
from medsweep_models.icu.windows import window_of
from medsweep_models.protocols.exact import ExactScores, Findings
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.pack import Packing
from medsweep_models.protocols.readout import Assessment, Fitted, Readout
from medsweep_models.protocols.recipe import Recipe


def check(config: Any, data: Shards) -> None:
    manifest = data.manifest
    if manifest.kind != KIND:
        raise InputError(f"This model trains on ICU time series, and {manifest.name} holds {manifest.kind}.")
    outcome = outcome_of(manifest)
    for split, counts in manifest.counts.items():
        if not outcome and counts["stays"] < 2:
            raise InputError(f"The {split} split of {manifest.name} has under two stays. Prepare 14 patients or more.")
        for group, count in label_counts(manifest, split).items():
            if outcome and not count:
                raise InputError(
                    f"The {split} split of {manifest.name} has no {group} of {outcome.name}, so it cannot be scored. "
                    "Check the labels, or prepare more stays."
                )
    if len(manifest.splits["train"]) < FEWEST_PATIENTS:
        raise InputError(
            f"The train split of {manifest.name} has under {FEWEST_PATIENTS} patients, which is too few to scale its "
            "variables by. Prepare more patients."
        )
    if window_of(config, data) > (longest := manifest.counts["train"]["longest stay"]):
        raise InputError(f"A window has {window_of(config, data)} steps, and the longest training stay {longest}.")
    if probe_steps(config, data) < 1:
        raise InputError(f"probe_hours={config.probe_hours} is shorter than one step of {manifest.name}.")
    if outcome and outcome.per_step:
        if config.probe_hours:
            raise InputError(f"{outcome.name} is predicted at each step, so probe_hours does not apply.")
    elif outcome:
        require_enough_stays(data, probe_steps(config, data), partial(_predict_earlier, data))
    elif config.probe_hours and probe_steps(config, data) > longest:
        raise InputError(f"probe_hours={config.probe_hours:g} is longer than any training stay of {manifest.name}.")


def _predict_earlier(data: Shards, steps: int) -> str:
    hours = math.ceil(steps * grid_of(data).step_minutes * 1000 / 60) / 1000  # up, so that the last step stays whole
    return f"Predict earlier: --set probe_hours={hours:.10g}"


def measure(trial: IcuTrial, split: Split, rows: int) -> Findings:
    data, back, encode = trial.data, trial.model.reach[0], trial.encoder()
    found = Findings({})
    if has_concepts(data):
        fitted_on, held_out = (concept_sample(data, split, back, rows, side, trial.device) for side in (False, True))
        found = exact_scores(encode, fitted_on, held_out, grouped=True)
    if (outcome := outcome_of(data.manifest)) and not outcome.is_binary_per_stay:
        return found
    horizon = probe_steps(trial.config, data)
    auroc = series_auroc(lambda stays: encode(stays.to(trial.device)), data, split, horizon, rows)
    return Findings({**found.metrics, "series_auroc": auroc}, found.figures)


# These import late, so that training and the benchmarks do without pandas, scikit-learn and Matplotlib.
def inference(trial: IcuTrial, fitted: Fitted | None = None) -> Inference:
    from medsweep_models.icu import inference

    return inference.inference(trial, fitted)


def fit_heads(trial: IcuTrial) -> Fitted:
    from medsweep_models.icu import readout

    return readout.fit(trial)


def assess(trial: IcuTrial, fitted: Fitted, split: Split, is_detailed: bool) -> Assessment:
    from medsweep_models.icu import readout

    return readout.assess(trial, fitted, split, is_detailed)


def seconds_for_heads(data: Shards) -> float:
    from medsweep_models.icu import readout

    return readout.seconds(data)


def figures(trial: IcuTrial) -> dict[str, Any]:
    from medsweep_models.icu import pictures

    return pictures.figures(trial)


def examples(trial: IcuTrial) -> dict[str, Any]:
    from medsweep_models.icu import pictures

    return pictures.trajectories(trial)


def icu_recipe(name: str, config: type, new_model: NewModel, packing: Packing | None = None) -> Recipe:
    build = partial(IcuTrial, new_model)
    return Recipe(
        name=name,
        config=config,
        objectives=OBJECTIVES,
        build=build,
        check=check,
        check_workers=check_workers,
        packing=packing,
        paper={field.name: field.default for field in fields(config) if field.name not in ("precision", "probe_hours")},
        task=("probe_hours",),
        baselines=(untrained_encoder(build), *BASELINES),
        inference=inference,
        exact=ExactScores(measure, estimates.encoder_settings),
        figures=figures,
        examples=examples,
        readout=Readout(fit_heads, assess, inference, seconds_for_heads),
    )
