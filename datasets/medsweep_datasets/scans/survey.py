"""A first pass over a user's folder, which pairs images with masks and checks each."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.reader import Progress
from medsweep_datasets.scans.description import DESCRIPTION_FILE, Description
from medsweep_datasets.scans.fingerprints import fingerprints_of
from medsweep_datasets.scans.names import NIFTI, names_of
from medsweep_datasets.scans.nifti import PREDICTED_MARK, SYNTHESISED_MARK, Scan, read_mark, read_scan
from medsweep_datasets.scans.preprocessing import check_volume

MAX_CLASSES = 255
MAX_LABEL = 2**16 - 1

_PREDICTED = "predicted masks, which --accept-predicted takes"
_OTHER_FORMATS = (".nrrd", ".mha", ".mhd")
_FILES = FileSearch(rf".*({NIFTI}|{'|'.join(_OTHER_FORMATS)})|{DESCRIPTION_FILE}")
_LAYOUTS = (
    "A mask has its image's name, either with _mask, _seg, _label or _gt added, or in a folder such as masks/ or "
    "labelsTr/ beside images/ or imagesTr/."
)


@dataclass(frozen=True)
class Spooled:
    """An archive gives its files in any order, and only once."""

    path: str
    copy: Path
    is_predicted: bool

    def read(self) -> Scan:
        return read_scan(RawFile(self.path, self.copy.read_bytes()))


@dataclass(frozen=True)
class Pair:
    image: Spooled
    mask: Spooled | None
    labels: frozenset[int]
    width_mm: float
    axes: str
    is_simulated: bool
    fingerprints: frozenset[str]  # of the channel that is used
    other_channels: frozenset[str]  # likewise


class Survey:
    def __init__(self, raw: Path, spool: Path, channel: int, accept_predicted: bool, progress: Progress) -> None:
        self.description, self.dropped, self.channel = Description(), Counter[str](), channel
        self.pairs: dict[str, Pair] = {}
        self.copies: dict[str, str] = {}  # for each scan that is left out, the one of `pairs` that it repeats
        self.masked: set[str] = set()  # of both, those that have a mask
        images, masks, other_channels = self._sort(self._spool(raw, spool, accept_predicted))
        if not masks and self.dropped[_PREDICTED]:
            raise InputError(
                f"Every mask under {raw} was written by `medsweep predict`. If you have checked or corrected them, "
                "add --accept-predicted."
            )
        if not masks:
            raise InputError(f"There is no mask under {raw}. {_LAYOUTS}")
        if alone := sorted(masks.keys() - images.keys()):
            others = f", nor have {len(alone) - 1:,} other masks" * bool(alone[1:])
            raise InputError(f"{masks[alone[0]][0].path} is a mask and has no image{others}. {_LAYOUTS}")
        seen: dict[bytes, str] = {}
        # One scan under two names could land in two splits. The copy with a mask is the one to keep.
        for count, scan in enumerate(sorted(images, key=lambda scan: (scan not in masks, len(scan), scan)), 1):
            pair, digest = self._check(images[scan], masks.get(scan, []), other_channels[scan])
            if pair.mask:
                self.masked.add(scan)
            if (first := seen.setdefault(digest, scan)) == scan:
                self.pairs[scan] = pair
            else:
                if pair.mask and (kept := self.pairs[first].mask):
                    _read_one([kept, pair.mask])
                elif pair.mask:  # the first one's was empty
                    self.pairs[first] = pair
                self.copies[scan] = first
                self.dropped["second copies of a scan"] += 1
            progress("scans checked", count)
        self.predicted = sum(pair.mask.is_predicted for pair in self.pairs.values() if pair.mask)
        self.labels = sorted({0, *self.description.names}.union(*(pair.labels for pair in self.pairs.values())))
        if not any(pair.labels - {0} for pair in self.pairs.values()):
            raise InputError(f"Every mask under {raw} is empty.")
        if len(self.labels) > MAX_CLASSES:
            raise InputError(f"The masks hold {len(self.labels):,} labels, and the limit is {MAX_CLASSES}.")

    def frames(self, image: Scan) -> np.ndarray:
        """(frames, X, Y, slices)"""
        with blaming(image.path):
            return image.frames(self.channel, self.description.channels)

    def _spool(self, raw: Path, spool: Path, accept_predicted: bool) -> list[Spooled]:
        files: list[Spooled] = []
        for file in _FILES.under(raw):
            if file.name == DESCRIPTION_FILE:
                described = Description.of(file)
                if self.description.path and replace(described, path=self.description.path) != self.description:
                    raise InputError(f"{self.description.path} and {file.path} differ. Name one data set's folder.")
                self.description = described
            elif file.name.endswith(_OTHER_FORMATS):
                self.dropped["volumes that are not NIfTI"] += 1
            elif (mark := read_mark(file)) == SYNTHESISED_MARK:
                self.dropped["synthesised scans and masks"] += 1
            elif mark == PREDICTED_MARK and not accept_predicted:
                self.dropped[_PREDICTED] += 1
            else:
                files.append(Spooled(file.path, spool / str(len(files)), mark == PREDICTED_MARK))
                files[-1].copy.write_bytes(file.content)
        if not files:
            raise InputError(f"There is no .nii or .nii.gz file under {raw}.")
        return files

    def _sort(self, files: list[Spooled]) -> tuple[dict[str, list[Spooled]], ...]:
        """Images, masks and the files of other channels, by scan."""
        images, masks, other_channels = (defaultdict[str, list[Spooled]](list) for _ in range(3))
        names = names_of([file.path for file in files], {file.path for file in files if file.is_predicted})
        in_files = max(name.channel for name in names) + 1
        self.description = replace(self.description, channels=max(self.description.channels, in_files))
        if not 0 <= self.channel < self.description.channels:
            raise InputError(f"--channel counts from 0, and these scans have {self.description.channels}.")
        for file, name in zip(files, names, strict=True):
            if name.is_mask or in_files == 1 or name.channel == self.channel:
                (masks if name.is_mask else images)[name.scan].append(file)
            else:
                other_channels[name.scan].append(file)
                self.dropped["files of other channels"] += 1
        for scan, own in masks.items():
            masks[scan] = [mask for mask in own if not mask.is_predicted] or own
            self.dropped["predicted masks of scans that have a true one"] += len(own) - len(masks[scan])
        return images, masks, other_channels

    def _check(self, images: list[Spooled], masks: list[Spooled], others: list[Spooled]) -> tuple[Pair, bytes]:
        """Also a hash of all its frames."""
        image = _read_one(images)
        frames = self.frames(image)
        with blaming(image.path):
            check_volume(frames.shape[1:], image.spacing)
        labels = self._labels(_read_one(masks), image, len(frames)) if masks else frozenset()
        if len(frames) > 1 and labels == {0}:
            masks, labels = [], frozenset()
            self.dropped["4D masks with no labelled frame"] += 1
        own = frozenset(fingerprints_of(np.moveaxis(frames, 0, 3)))
        rest = [other.read() for other in others] + [image] * (frames.size < image.voxels.size)
        in_rest = frozenset().union(*(fingerprints_of(scan.voxels) for scan in rest))
        width = max(side * float(pixel) for side, pixel in zip(frames.shape[1:3], image.spacing[:2], strict=True))
        pair = Pair(images[0], masks[0] if masks else None, labels, width, image.axes, image.is_simulated, own, in_rest)
        return pair, hashlib.sha256(frames.tobytes()).digest()

    def _labels(self, mask: Scan, image: Scan, frames: int) -> frozenset[int]:
        if mask.frames().shape != (frames, *image.voxels.shape[:3]):
            raise InputError(
                f"{mask.path} has shape {mask.voxels.shape}, and its image {image.path} has shape "
                f"{image.voxels.shape}. They must share one grid."
            )
        if mask.axes and image.axes and mask.axes != image.axes:
            raise InputError(f"{mask.path} runs along {mask.axes}, and its image {image.path} along {image.axes}.")
        if mask.axes and image.axes and not mask.lies_on(image):
            raise InputError(
                f"{mask.path} has another spacing or origin than its image {image.path}. They must share one grid."
            )
        labels = np.unique(mask.voxels)
        if len(wrong := labels[~((labels % 1 == 0) & (labels >= 0) & (labels <= MAX_LABEL))]):
            raise InputError(
                f"{mask.path} holds the value {wrong[0]:g}, and a label is a whole number from 0 to {MAX_LABEL:,}. "
                "If the mask was resampled, do that again with the nearest neighbour."
            )
        if len(labels) > MAX_CLASSES:
            raise InputError(f"{mask.path} holds {len(labels):,} labels, and the limit is {MAX_CLASSES}.")
        found = frozenset(map(int, labels))
        if self.description.names and (unlisted := found - {0, *self.description.names}):
            raise InputError(f"{mask.path} holds the label {min(unlisted)}, which {self.description.path} lacks.")
        return found


def _read_one(copies: list[Spooled]) -> Scan:
    first = copies[0].read()
    for other in copies[1:]:
        if not np.array_equal(first.voxels, other.read().voxels, equal_nan=True):
            raise InputError(f"{first.path} and {other.path} stand for the same scan, and differ. Keep one of them.")
    return first
