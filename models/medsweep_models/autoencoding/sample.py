"""The time steps on which disentanglement is scored. Every model gets the same ones."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from medsweep_models.autoencoding.model import Encode

_FITTED_PER_HELD_OUT = 4


@dataclass(frozen=True)
class Places:
    """Steps of sequences that lie end to end, and the windows in which a model meets them."""

    steps: np.ndarray  # (rows,)
    windows: np.ndarray  # (N, T): their steps, with the sequence's last repeated past its end
    inside: np.ndarray  # (N, T)
    positions: np.ndarray  # (rows,) in the flattened windows


def draw_steps(lengths: np.ndarray, rows: int, held_out: bool) -> np.ndarray:
    """Up to `rows` steps of the first four fifths of the sequences or, if `held_out`, a quarter as many of the rest.

    So no patient is on both sides, and fewer rows are the first of more.
    """
    ends = np.cumsum(lengths)
    border = ends[len(lengths) * _FITTED_PER_HELD_OUT // (_FITTED_PER_HELD_OUT + 1) - 1]
    first, end, count = (border, ends[-1], rows // _FITTED_PER_HELD_OUT) if held_out else (0, border, rows)
    return first + np.random.default_rng(0).permutation(end - first)[:count]


def draw_places(lengths: np.ndarray, window: int, rows: int, held_out: bool) -> Places:
    """Those steps, when each sequence is cut from its start into windows that do not overlap."""
    steps, ends = draw_steps(lengths, rows, held_out), np.cumsum(lengths)
    sequences = ends.searchsorted(steps, side="right")
    offsets = (steps - (ends - lengths)[sequences]) % window
    starts, one_row, numbers = np.unique(steps - offsets, return_index=True, return_inverse=True)
    windows, last = starts[:, None] + np.arange(window), ends[sequences[one_row], None] - 1
    return Places(steps, np.minimum(windows, last), windows <= last, numbers * window + offsets)


@dataclass(frozen=True)
class Sample:
    windows: Tensor  # (N, T, ...): the inputs, or what `look_up` turns into them
    positions: Tensor  # (rows,)
    factors: Tensor  # (rows, F), whole numbers
    concepts: list[str]  # of each factor
    caption: str  # what the concepts are, for a picture
    steps_at_once: int
    look_up: Callable[[Tensor], Tensor] = lambda windows: windows
    untrained: dict[Hashable, float] = field(default_factory=dict)  # estimates, by the encoder's settings

    @torch.no_grad()
    def codes(self, encode: Encode) -> Tensor:
        """(models, rows, Z)"""
        batches = self.windows.split(max(1, self.steps_at_once // self.windows.shape[1]))
        return torch.cat([encode(self.look_up(batch)).flatten(1, 2) for batch in batches], dim=1)[:, self.positions]
