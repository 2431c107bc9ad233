"""Slices and masks as pictures."""

from pathlib import Path

import numpy as np
from PIL import Image

# Okabe and Ito's, which are safe for colour blindness. They repeat if there are more classes.
_COLOURS = np.array([[86, 180, 233], [0, 114, 178], [0, 158, 115], [213, 94, 0], [240, 228, 66], [204, 121, 167]])
_MILLISECONDS_A_FRAME = 80


def to_rgb(plane: np.ndarray, low: float, high: float, mask: np.ndarray | None = None) -> np.ndarray:
    """(X, Y) -> (Y, X, 3), grey from `low` to `high`, with the mask's classes tinted."""
    grey = (255 * (plane.astype(np.float32) - low) / ((high - low) or 1)).clip(0, 255)[..., None].repeat(3, axis=-1)
    if mask is not None:
        grey = np.where(mask[..., None] > 0, 0.4 * grey + 0.6 * _COLOURS[mask % len(_COLOURS)], grey)
    return grey.astype(np.uint8).swapaxes(0, 1)


def save_gif(images: np.ndarray, masks: np.ndarray, path: Path) -> None:
    """The middle slice of (X, Y, slices, frames), plain beside tinted, forwards and then back."""
    images, masks = (np.moveaxis(frames[:, :, frames.shape[2] // 2], -1, 0) for frames in (images, masks))
    low, high = np.percentile(images, [1, 99]).tolist()
    first, *rest = (
        Image.fromarray(np.hstack([to_rgb(image, low, high), to_rgb(image, low, high, mask)]))
        for image, mask in zip(images, masks, strict=True)
    )
    first.save(path, save_all=True, append_images=[*rest, *rest[-2::-1]], duration=_MILLISECONDS_A_FRAME, loop=0)
