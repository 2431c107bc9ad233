import numpy as np
import torch
from PIL import Image

from medsweep_datasets.icu.stays import grid_of, load_stays
from medsweep_models.autoencoding.pictures import estimated_importance_pictures, trajectories_picture
from medsweep_models.icu.concepts import has_concepts
from medsweep_models.icu.scores import rung_sample
from medsweep_models.icu.trial import IcuTrial
from medsweep_models.icu.windows import window_of

_STAYS_OF_AN_OUTCOME = 2
_MOST_HOURS = 48


def figures(trial: IcuTrial) -> dict[str, Image.Image]:
    shown = {}
    if has_concepts(trial.data):
        sample = rung_sample(trial.model.reach[0], trial.data, "validation", trial.device)
        shown = estimated_importance_pictures(sample.codes(trial.encoder())[0], sample)
    return shown | (trajectories(trial) if trial.data.manifest.settings["is_simulated"] else {})


def trajectories(trial: IcuTrial) -> dict[str, Image.Image]:
    """Of the validation split's first stays with and without an event, or its first stays."""
    stays, window = load_stays(trial.data, "validation"), window_of(trial.config, trial.data)
    hours = grid_of(trial.data).step_minutes / 60
    groups = {"": np.ones(len(stays.ids), bool)}
    if stays.outcome and stays.outcome.is_binary_per_stay:
        groups = {f", {stays.outcome.name}: {word}": stays.labels == label for label, word in enumerate(("no", "yes"))}
    encode, most_steps = trial.encoder(), max(window, round(_MOST_HOURS / hours))
    latents = {}
    for group, is_in in groups.items():
        for stay in np.flatnonzero(is_in)[:_STAYS_OF_AN_OUTCOME]:
            values = torch.from_numpy(
                stays.inputs(stays.starts[stay] + np.arange(min(stays.lengths[stay], most_steps)))
            )
            latents[f"stay {stays.ids[stay]}{group}"] = encode(values[None].to(trial.device))[0, 0].cpu().numpy()
    return {"trajectories": trajectories_picture(latents, hours, "hours since admission")}
