"""A registered image model: frames in, latents out. Registered models embed this file, so it has no torch."""

from collections.abc import Callable
from typing import Any

import numpy as np

FRAMES_AT_ONCE = 64


class FrameLatents:
    kind = "images"

    def __init__(self, run_network: Callable[[np.ndarray], np.ndarray], settings: dict[str, Any]) -> None:
        self._encode = run_network
        self._window, self._latent_dim = settings["window"], settings["latent_dim"]
        self._is_binary, self._frame = settings["is_binary"], tuple(settings["frame"])

    def predict(self, frames: np.ndarray) -> np.ndarray:
        """One sequence: (frames, 64, 64, colours) -> (frames, Z)."""
        if frames.dtype != np.uint8 or frames.shape[1:] != self._frame:
            raise ValueError(f"Each frame must be uint8 {self._frame}, not {frames.dtype} {frames.shape[1:]}.")
        if not self._is_binary and frames.max(initial=0) == 1:
            raise ValueError("Pixels must run from 0 to 255, and none of these is over 1. Scale them by 255 first.")
        whole = len(frames) - len(frames) % self._window
        windows = frames[:whole].reshape(-1, self._window, *self._frame)
        at_once = max(1, FRAMES_AT_ONCE // self._window)
        batches = [*np.split(windows, range(at_once, len(windows), at_once)), frames[None, whole:]]
        latents = [self._encode(self._scaled(batch)).reshape(-1, self._latent_dim) for batch in batches if batch.size]
        return np.concatenate([np.empty((0, self._latent_dim), np.float32), *latents])

    def _scaled(self, frames: np.ndarray) -> np.ndarray:
        if self._is_binary:  # white may be 1 or 255, and JPEG leaves ripples in the black
            return (frames > frames.max((-3, -2, -1), keepdims=True) // 2).astype(np.float32)
        return frames / np.float32(255)
