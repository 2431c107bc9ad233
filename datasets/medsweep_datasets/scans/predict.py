"""`medsweep predict` for a model of a user's scans: NIfTI in; masks and volumes.csv out."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.raw.files import RawFile
from medsweep_datasets.scans.masking import each_image, write_masks
from medsweep_datasets.scans.nifti import read_scan
from medsweep_datasets.scans.stacks import millilitres


def predict(model: Any, raw: Path, out: Path, progress: Callable[[str, int], None]) -> list[str]:
    """`model` is a registered model's wrapper. Returns what to tell the user."""
    rows, foreground = [], {label: f"{name}_ml" for label, name in model.classes.items() if label}

    def segment(file: RawFile, stem: PurePosixPath) -> None:
        numbered = re.search(r"_(\d{4})$", stem.name)
        if numbered and model.channel != int(numbered[1]) < model.channels:
            return
        scan = read_scan(file)
        with blaming(scan.path):
            frames = scan.frames(model.channel, model.channels)
        for frame, mask in enumerate(write_masks(model, scan, frames, out / stem), 1):
            rows.append({"scan": str(stem), "frame": frame, **millilitres(mask, scan.spacing, foreground)})

    faults, lines = each_image(raw, segment, progress), []
    if rows:
        table = pd.DataFrame(rows).round(3)
        (out / "volumes.csv").write_text(to_spreadsheet_csv(table), encoding="utf-8")
        lines.append(
            f"Wrote the masks of {table['scan'].nunique():,} scans, and their volumes to {out / 'volumes.csv'}"
        )
    elif not faults:
        faults.append(f"This model takes channel {model.channel}, and {raw} has only files of other channels.")
    if faults:
        raise InputError("\n".join(faults + lines))
    return lines
