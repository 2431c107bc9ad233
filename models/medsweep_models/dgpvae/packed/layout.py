"""A model's parameters as one row, and where a smaller model's lie in a larger one's row."""

from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor

from medsweep_datasets.icu.outcome import Outcome
from medsweep_models.autoencoding.layers import initialise
from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.model import DGPVAE
from medsweep_models.protocols.trial import State
from medsweep_models.training.adam_state import ADAM_MOMENTS

KINDS = ("weights", *ADAM_MOMENTS)  # of row


@dataclass(frozen=True)
class Layout:
    """All that decides the parameters' shapes."""

    shared: Config
    latents: int
    variables: int
    static: int
    outcome: Outcome | None

    @property
    def shapes(self) -> dict[str, torch.Size]:
        return _shapes(self)

    def initial_weights(self, seed: int) -> Tensor:
        """Those of the readable model, without the milliseconds that it takes to build one."""
        model = _model(self)
        initialise(model, seed, heads=(model.encoder.mean, model.encoder.bands))
        return torch.cat([weight.detach().flatten() for weight in model.parameters()])

    def rows_of(self, state: State) -> Tensor:
        """(kinds, parameters), on the CPU."""
        parts = [state[f"{kind}.{name}"].expand(shape) for kind in KINDS for name, shape in self.shapes.items()]
        return torch.cat([part.flatten() for part in parts]).to("cpu", torch.float32).view(len(KINDS), -1)

    def state_of(self, rows: Tensor, steps: int) -> State:
        """Views of the rows. Moments that they lack are zero."""
        shapes, state = self.shapes, {"steps": torch.tensor(steps)}
        sizes = [shape.numel() for shape in shapes.values()]
        for number, kind in enumerate(KINDS):
            parts = (rows[number] if number < len(rows) else torch.zeros_like(rows[0])).split_with_sizes(sizes)
            state |= {f"{kind}.{name}": part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
        return state

    def places_in(self, larger: "Layout", device: torch.device) -> Tensor:
        """Each parameter's place in the larger model's row, where each tensor takes the corner of its namesake."""
        return _places(self, larger, device)


@lru_cache(maxsize=32)
def _model(layout: Layout) -> DGPVAE:
    config = replace(layout.shared, latent_dim=layout.latents, length_scales=(1.0,))
    return DGPVAE(config, layout.variables, 2, static=layout.static, outcome=layout.outcome)


@lru_cache(maxsize=256)
def _shapes(layout: Layout) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in _model(layout).named_parameters()}


@lru_cache(maxsize=32)
def _places(own: Layout, larger: Layout, device: torch.device) -> Tensor:
    sizes = [shape.numel() for shape in larger.shapes.values()]
    parts = zip(torch.arange(sum(sizes)).split(sizes), larger.shapes.values(), own.shapes.values(), strict=True)
    corners = [part.view(padded)[tuple(map(slice, shape))].flatten() for part, padded, shape in parts]
    return torch.cat(corners).to(device)
