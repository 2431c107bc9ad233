"""Pictures of a representation, as Pillow images."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from medsweep_models.autoencoding.sample import Sample
from medsweep_models.metrics.concepts import by_concept
from medsweep_models.metrics.dci_estimate import estimated_importance

MOST_CHANNELS = 16


def estimated_importance_pictures(codes: Tensor, sample: Sample) -> dict[str, Image.Image]:
    (importance,) = estimated_importance(codes[None], sample.factors).cpu().numpy()
    title = f"Estimated importance, from {len(sample.factors):,} rows"
    return {"importance": importance_picture(by_concept(importance, sample.concepts), sample, title)}


def exact_importance_picture(importance: np.ndarray, sample: Sample, rows: int) -> Image.Image:
    return importance_picture(by_concept(importance, sample.concepts), sample, f"Exact importance, from {rows:,} rows")


def importance_picture(shares: np.ndarray, sample: Sample, title: str) -> Image.Image:
    """`shares` is (Z, concepts)."""
    concepts = list(dict.fromkeys(sample.concepts))
    with _drawing(3.4 + 0.34 * len(shares), max(3, 1.2 + 0.3 * len(concepts))) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(shares.T, cmap="Blues", vmin=0, vmax=1, aspect="auto"), label="share of its row")
        axes.set_xticks(range(len(shares)), [f"z{channel}" for channel in range(len(shares))])
        axes.set_yticks(range(len(concepts)), concepts)
        axes.set(title=title, xlabel="latent channel", ylabel=sample.caption)
        for (channel, concept), share in np.ndenumerate(shares):
            if share >= 0.1:
                colour = "white" if share > 0.6 else "black"
                axes.text(channel, concept, f"{share:.2f}", ha="center", va="center", color=colour, size=7)
        return _rendered(figure)


def trajectories_picture(latents: Mapping[str, np.ndarray], step: float, time_label: str) -> Image.Image:
    """A column for each sequence, whose latents are (steps, Z), and a row for each channel that moves the most."""
    channels = sorted(liveliest_channels(np.concatenate(list(latents.values()))))
    with _drawing(0.8 + 3 * len(latents), 1 + 0.6 * len(channels)) as figure:
        grid = figure.subplots(len(channels), len(latents), sharex="col", sharey=True, squeeze=False)
        for column, (title, values) in zip(grid.T, latents.items(), strict=True):
            for axes, channel in zip(column, channels, strict=True):
                axes.plot(step * np.arange(len(values)), values[:, channel], linewidth=1)
            column[0].set_title(title)
            column[-1].set_xlabel(time_label)
        for axes, channel in zip(grid[:, 0], channels, strict=True):
            axes.set_ylabel(f"z{channel}", rotation=0, va="center", ha="right")
        return _rendered(figure)


def traversals_picture(frames: np.ndarray, channels: Sequence[int]) -> Image.Image:
    """`frames` is (channels, values, side, side, colours), from 0 to 1."""
    rows, columns = frames.shape[:2]
    framed = np.pad(frames.clip(0, 1), ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), constant_values=0.6)
    side = framed.shape[2]
    sheet = framed.transpose(0, 2, 1, 3, 4).reshape(rows * side, columns * side, -1)
    with _drawing(0.7 + 0.7 * columns, 0.8 + 0.7 * rows) as figure:
        axes = figure.subplots()
        axes.imshow(sheet, cmap="gray", vmin=0, vmax=1)
        axes.set_yticks((np.arange(rows) + 0.5) * side, [f"z{channel}" for channel in channels])
        axes.set(xticks=[], title="One channel moves, and the rest stay", xlabel="from its 1st to its 99th percentile")
        return _rendered(figure)


def liveliest_channels(codes: np.ndarray) -> list[int]:
    return np.argsort(-codes.std(0), kind="stable")[:MOST_CHANNELS].tolist()


@contextmanager
def _drawing(width: float, height: float) -> Iterator[Figure]:
    with rc_context({"text.parse_math": False, "font.size": 9}):  # names come from users
        yield Figure((width, height), dpi=110, layout="constrained")


def _rendered(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
