"""`medsweep predict` for a registered image model: one sequence of picture files in, latents.csv out."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from medsweep_datasets.errors import InputError
from medsweep_datasets.images.frames import SIDE
from medsweep_datasets.outputs import Output
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.reader import Progress
from medsweep_datasets.registered import RegisteredModel

MAX_FRAMES = 100_000
LATENTS_FILE = "latents.csv"

_PICTURES = FileSearch(r".*\.(png|jpe?g|bmp)")


def predict(model: RegisteredModel, raw: Path, output: Output, progress: Progress) -> list[str]:
    """Returns what to tell the user."""
    staged, mode = output.stage(LATENTS_FILE), "RGB" if model.settings["frame"][-1] == 3 else "L"
    frames: dict[str, np.ndarray] = {}
    for file in _PICTURES.under(raw):
        if len(frames) == MAX_FRAMES:
            raise InputError(f"{raw} holds over {MAX_FRAMES:,} pictures. Give one sequence at a time.")
        frames[file.path] = _read_frame(file, mode)
        progress("frames read", len(frames))
    if not frames:
        raise InputError(f"No PNG, JPEG or BMP file under {raw}. Give a folder with a picture for each frame.")
    paths = sorted(frames, key=_counting_order)
    latents = pd.DataFrame(model.predict(np.stack([frames[path] for path in paths]))).add_prefix("z")
    latents.insert(0, "file", paths)
    staged.write_text(to_spreadsheet_csv(latents), encoding="utf-8")
    return [f"Wrote the latents of {len(paths):,} frames to {output.folder / LATENTS_FILE}"]


def _read_frame(file: RawFile, mode: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(file.content)) as picture:
            if picture.size != (SIDE, SIDE):
                raise InputError(f"{file.path} has {picture.width} × {picture.height} pixels, not {SIDE} × {SIDE}.")
            if picture.mode.startswith(("I", "F")):
                raise InputError(f"{file.path} has more than 8 bits a pixel. Save it with 8.")
            return np.atleast_3d(np.asarray(picture.convert(mode)))
    except (OSError, Image.DecompressionBombError):
        raise InputError(f"{file.path} is damaged or is not a picture.") from None


def _counting_order(path: str) -> list[Any]:
    """frame2 comes before frame10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", path.lower()))]
