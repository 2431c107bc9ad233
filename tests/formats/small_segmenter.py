"""An SDTNet sweep whose files are small enough to keep, once they are compressed."""

from dataclasses import replace

import torch

from medsweep import Budget, Sweep
from medsweep_models import sdtnet

SMALL = {"base_width": 1, "transformer_width": 1, "anatomy_channels": 4, "modality_dim": 2, "batch_size": 4}
QUICK = {"peak_rate": 0.01, "norm_momentum": 0.2, "rotation_degrees": 10.0, "share_frames": True}
MOST_ENTRIES = 600


def thinned(tensor):
    """Zero, except for at most MOST_ENTRIES evenly spaced entries."""
    is_kept = torch.arange(tensor.numel()) % (tensor.numel() // MOST_ENTRIES + 1) == 0
    return torch.where(is_kept.reshape(tensor.shape), tensor, 0)


def build(*arguments):
    """A trial that is thinned after each step. No setting narrows SDTNet's dense layers, which take 12 MB."""
    trial = sdtnet.RECIPE.build(*arguments)
    plain_step = trial.step

    def step():
        terms = plain_step()
        trial.load({name: thinned(tensor) for name, tensor in trial.state().items()})
        return terms

    trial.step = step
    return trial


sweep = Sweep(
    recipe=replace(sdtnet.RECIPE, build=build),
    data="demo",
    space={**SMALL, **QUICK, "precision": "float32"},
    presets={"quick": Budget(trials=1, steps=100, first_rung=100)},
)

if __name__ == "__main__":
    sweep.main()
