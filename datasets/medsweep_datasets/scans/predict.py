"""`medsweep predict` for a model of a user's scans: NIfTI in; masks and volumes.csv out."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.outputs import Output
from medsweep_datasets.raw.files import RawFile
from medsweep_datasets.reader import Progress
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.scans.masking import MaskingRun, Result
from medsweep_datasets.scans.nifti import read_scan
from medsweep_datasets.scans.preprocessing import check_slices


def predict(model: RegisteredModel, raw: Path, output: Output, progress: Progress) -> list[str]:
    """Returns what to tell the user."""
    run, channel, channels = MaskingRun(model, output), model.settings["channel"], model.settings["channels"]

    def segment(file: RawFile, stem: PurePosixPath) -> Iterator[Result]:
        numbered = re.search(r"_(\d{4})$", stem.name)
        if numbered and channel != int(numbered[1]) < channels:
            return
        scan = read_scan(file).along(model.settings["axes"])
        with blaming(scan.path):
            check_slices(scan.spacing)
            frames = scan.frames(channel, channels)
        is_guess = scan.has_placeholder_spacing and not model.settings["takes_placeholders"]
        masks, mask_file = run.masks_of(scan, frames, stem, is_measured=not is_guess)
        if is_guess:
            run.doubt(f"{scan.path} has no volumes: its voxels of 1 mm are a placeholder, as np.eye(4) gives.")
        if model.settings["is_sided"] and model.settings["axes"] not in ("", scan.axes):
            run.doubt(
                f"{scan.path}: left and right may be swapped. This model needs an affine by which to turn a scan to "
                f"{model.settings['axes']}, and slices in its training scans' plane."
            )
        if any(run.is_cut(scan, mask) for mask in masks):
            run.doubt(f"{scan.path}: its mask reaches the edge of what the model sees, so its volumes are too small.")
        yield mask_file

    run.each_image(raw, segment, progress)
    if not (run.volumes or run.faults):
        raise InputError(f"This model takes channel {channel}, and {raw} has only files of other channels.")
    return run.finish([])
