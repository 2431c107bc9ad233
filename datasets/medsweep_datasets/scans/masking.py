"""Running a registered segmenter over NIfTI files."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.outputs import Output
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.reader import Progress
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.scans.names import MASK_WORD, NIFTI
from medsweep_datasets.scans.nifti import CONVERTERS, PREDICTED_MARK, Scan
from medsweep_datasets.scans.preprocessing import Resampler, View
from medsweep_datasets.scans.stacks import labelled_classes, millilitres

VOLUMES_FILE = "volumes.csv"

# Not masks, and not our own results, which may lie in the same folder.
IMAGES = FileSearch(rf"(?!(.*[_-])?({MASK_WORD}|synthesis)\.nii).*{NIFTI}", rf"(^|/){MASK_WORD}(/|$)")

Result = tuple[str, Callable[[Path], None]]  # a file's name in the output folder, and what saves it at a path
Segment = Callable[[RawFile, PurePosixPath], Iterator[Result]]


class MaskingRun:
    """One `medsweep predict` over NIfTI files. A file that cannot be segmented does not cost the others their masks."""

    def __init__(self, model: RegisteredModel, output: Output) -> None:
        self.faults: list[str] = []
        self._warnings: list[str] = []
        self.volumes: list[dict[str, Any]] = []  # a row for each frame
        self._model, self._output = model, output
        self._volumes_path = output.stage(VOLUMES_FILE)
        self._columns = {label: f"{name}_ml" for label, name in labelled_classes(model.settings).items() if label}

    def each_image(self, raw: Path, segment: Segment, progress: Progress) -> None:
        """Stage what `segment` yields for each image. It gets the file, and its name in the output without a suffix."""
        root = raw if raw.is_dir() else raw.parent
        done = set[PurePosixPath]()
        for file in IMAGES.under(raw):
            parts = PurePosixPath(re.sub(f"(?i){NIFTI}$", "", file.path)).relative_to(root.as_posix()).parts
            stem = PurePosixPath(*(part for part in parts if part != ".."))  # an archive's member must not leave it
            if stem not in done:  # .nii beside .nii.gz
                done.add(stem)
                for name, save in self._noting_faults(segment(file, stem)):
                    save(self._output.stage(name))
                progress("files segmented", len(done))
        if not done:
            raise InputError(
                f"No .nii or .nii.gz image under {raw}. Names that end in _gt or _mask are taken for masks. "
                + CONVERTERS
            )

    def masks_of(
        self, scan: Scan, frames: np.ndarray, stem: PurePosixPath, is_measured: bool = True
    ) -> tuple[list[np.ndarray], Result]:
        """Each frame's mask, and the file that holds them all. A scan whose spacing is a guess is not measured."""
        with blaming(scan.path):
            masks = [self._model.predict({"image": volume, "spacing": scan.spacing})["mask"] for volume in frames]
        for frame, mask in enumerate(masks, 1):
            sizes = millilitres(mask, scan.spacing, self._columns)
            self.volumes.append({"scan": str(stem), "frame": frame, **(sizes if is_measured else dict.fromkeys(sizes))})
        voxels = np.stack(masks, axis=-1) if masks[1:] else masks[0]
        return masks, (f"{stem}_mask.nii.gz", partial(scan.save_beside, voxels, PREDICTED_MARK))

    def is_cut(self, scan: Scan, mask: np.ndarray) -> bool:
        """Whether a mask reaches the edge of a model's fixed field. A model that finds the heart widens its own."""
        view = View(**self._model.settings["view"])
        return not view.finds_heart and Resampler(mask.shape, scan.spacing, view).cuts(mask)

    def doubt(self, message: str) -> None:
        """Name a scan that has its mask, but no numbers to trust."""
        (self.faults if self._model.settings.get("doubts_fail", True) else self._warnings).append(message)

    def finish(self, lines: list[str]) -> list[str]:
        """Publish the results. Returns what to tell the user, or raises that after the faults."""
        if self.volumes:
            table = pd.DataFrame(self.volumes).round(3)
            self._volumes_path.write_text(to_spreadsheet_csv(table), encoding="utf-8")
            scans, path = table["scan"].nunique(), self._output.folder / VOLUMES_FILE
            lines = [f"Wrote the masks of {scans:,} scans, and their volumes to {path}", *lines]
        self._output.publish()
        lines = self._warnings + lines
        if self.faults:
            raise InputError("\n".join(self.faults + lines))
        return lines

    def _noting_faults(self, results: Iterator[Result]) -> Iterator[Result]:
        """Catches the scan's faults alone, so that the output's refusal to replace a file ends the run."""
        try:
            yield from results
        except InputError as error:
            self.faults.append(str(error))
