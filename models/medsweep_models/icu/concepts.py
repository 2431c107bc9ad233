"""ICU data has no true factors, so its inputs stand in: each standardised value, truncated toward zero."""

import numpy as np
import torch

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import load_stays
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.sample import Sample, draw_places
from medsweep_models.icu.windows import STEPS_AT_ONCE


def has_concepts(data: Shards) -> bool:
    """One alone leaves nothing to disentangle."""
    return len(set(data.manifest.settings.get("concepts", ()))) > 1


def concept_sample(data: Shards, split: Split, window: int, rows: int, held_out: bool, device: torch.device) -> Sample:
    stays, settings = load_stays(data, split), data.manifest.settings
    places = draw_places(stays.lengths, window, rows, held_out)
    return Sample(
        # Zeros past a stay's end are the convolution's own padding.
        windows=torch.from_numpy(stays.values[places.windows] * places.inside[..., None]).to(device),
        positions=torch.from_numpy(places.positions).to(device),
        factors=torch.from_numpy(np.trunc(stays.values[places.steps]).astype(np.int64)).to(device),
        concepts=settings["concepts"],
        caption=f"clinical concept ({settings['concept_map']})",
        steps_at_once=STEPS_AT_ONCE[device.type],
    )
