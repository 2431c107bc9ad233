"""Gives a registered model of format 1 the kind, settings and methods that today's commands expect."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from medsweep_datasets.icu.hirid import stage_of
from medsweep_datasets.icu.horizon import steps_in
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.registered import Kind
from medsweep_datasets.shards.manifest import Manifest

Settings = dict[str, Any]


def from_format_1(
    wrapper: Any, config: Settings, stored: Settings, swept: Manifest | None
) -> tuple[Kind, Settings, Any]:
    """Only its wrapper's class says what kind it is. It runs the code that it was stored with, so its outputs stay.

    `swept` is the manifest of its data, of which only its sweep's storage has a copy.
    """
    match type(wrapper).__name__:
        case "LatentTrajectories":
            decode = partial(_decode_in_windows, wrapper.decoder, stored["window"])
            methods = SimpleNamespace(predict=wrapper.predict, decode=decode)
            return "icu-series", _icu_settings(config, stored, swept), methods
        case "Segmenter":
            unrecorded = {"pixel_range_mm": None, "axes": "", "is_sided": False, "takes_placeholders": True}
            return "scans", {**stored, **unrecorded, "doubts_fail": False}, wrapper
        case "FrameLatents":
            return "images", stored, wrapper
    return "arrays", stored, wrapper


def _decode_in_windows(decoder: Callable[[np.ndarray], np.ndarray], window: int, latents: np.ndarray) -> np.ndarray:
    """Format 1's decoder takes only whole windows, though it decodes each step alone."""
    count, steps, channels = latents.shape
    windows = np.pad(latents, ((0, 0), (0, -steps % window), (0, 0))).reshape(-1, window, channels)
    decoded = decoder(windows)
    return decoded.reshape(count, -1, decoded.shape[2])[:, :steps]


def _icu_settings(config: Settings, stored: Settings, swept: Manifest | None) -> Settings:
    """Format 1 left a model's horizon and stage in its data's manifest."""
    scored_output = None
    if "probe_hours" in config:
        hours = config["probe_hours"] or (swept and swept.settings["probe_hours"])
        horizon = hours and steps_in(Grid.from_dict(stored["grid"]), hours)
    else:  # a user's module. With one output, it is taken to be scored as that format's example was.
        horizon = stored["window"]
        scored_output = {"column": "z0", "step": horizon - 1} if stored["latent_dim"] == 1 else None
    return {
        **stored,
        "probe_steps": horizon,
        "scored_output": scored_output,
        "stage": swept and stage_of(swept),
        "usual": None,
        "look_back": None,
        "is_causal": False,
        "static": {},
        "output": None,
    }
