"""Running a registered segmenter over NIfTI files."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.scans.names import MASK_WORD, NIFTI
from medsweep_datasets.scans.nifti import Scan

# Not masks, and not our own results, which may lie in the same folder.
IMAGES = FileSearch(rf"(?!(.*[_-])?({MASK_WORD}|synthesis)\.nii).*{NIFTI}", rf"(^|/){MASK_WORD}(/|$)")


def each_image(
    raw: Path, use: Callable[[RawFile, PurePosixPath], None], progress: Callable[[str, int], None]
) -> list[str]:
    """`use` gets each file and its place under the output folder. Returns its faults: one must not cost the rest."""
    root = raw if raw.is_dir() else raw.parent
    done, faults = set[PurePosixPath](), []
    for file in IMAGES.under(raw):
        parts = PurePosixPath(re.sub(f"(?i){NIFTI}$", "", file.path)).relative_to(root.as_posix()).parts
        stem = PurePosixPath(*(part for part in parts if part != ".."))  # an archive's member must not leave it
        if stem not in done:  # .nii beside .nii.gz
            done.add(stem)
            try:
                use(file, stem)
            except InputError as error:
                faults.append(str(error))
            progress("files segmented", len(done))
    if not done:
        raise InputError(f"No .nii or .nii.gz image under {raw}. Names that end in _gt or _mask are taken for masks.")
    return faults


def write_masks(model: Any, scan: Scan, frames: np.ndarray, out: Path) -> list[np.ndarray]:
    with blaming(scan.path):
        masks = [model.predict({"image": volume, "spacing": scan.spacing})["mask"] for volume in frames]
    scan.save_beside(np.stack(masks, axis=-1) if masks[1:] else masks[0], Path(f"{out}_mask.nii.gz"))
    return masks
