"""ICU data has no true factors, so its inputs stand in: each standardised value, truncated toward zero."""

import numpy as np
import torch

from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import load_stays
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.sample import Sample, draw_steps
from medsweep_models.icu.windows import STEPS_AT_ONCE


def has_concepts(data: Shards) -> bool:
    """One alone leaves nothing to disentangle."""
    return len(set(data.manifest.settings.get("concepts", ()))) > 1


def concept_sample(
    data: Shards, split: Split, look_back: int, rows: int, held_out: bool, device: torch.device
) -> Sample:
    """For a causal encoder that uses `look_back` earlier steps. Each row comes last in a window of those steps."""
    stays, settings = load_stays(data, split), data.manifest.settings
    # A patient's stays lie together, and go to one side unless the split has no other patient.
    firsts = np.sort(np.unique(stays.ids, return_index=True)[1])
    steps = draw_steps(np.add.reduceat(stays.lengths, firsts) if len(firsts) > 1 else stays.lengths, rows, held_out)
    windows = steps[:, None] + np.arange(-look_back, 1)
    admission = stays.starts[stays.starts.searchsorted(steps, side="right") - 1, None]
    # Zeros before admission are the convolution's own padding.
    values = stays.inputs(np.maximum(windows, admission)) * (windows >= admission)[..., None]
    return Sample(
        windows=torch.from_numpy(values).to(device),
        positions=torch.arange(look_back, windows.size, look_back + 1, device=device),
        factors=torch.from_numpy(np.trunc(stays.values[steps]).astype(np.int64)).to(device),
        concepts=settings["concepts"],
        caption=f"clinical concept ({settings['concept_map']})",
        steps_at_once=STEPS_AT_ONCE[device.type],
    )
