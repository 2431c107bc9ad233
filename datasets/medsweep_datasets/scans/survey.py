"""A first pass over a user's files, which checks each image and its mask."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.reader import Progress
from medsweep_datasets.scans.fingerprints import fingerprints_of
from medsweep_datasets.scans.nifti import CONVERTERS, Scan
from medsweep_datasets.scans.preprocessing import check_slices, check_volume
from medsweep_datasets.scans.sources import NOT_NIFTI, PREDICTED, Source, Sources, another_shape

MAX_CLASSES = 255
MAX_LABEL = 2**16 - 1

_LAYOUTS = (
    "A mask has its image's name, either with _mask, _seg, _label or _gt added, or in a folder such as masks/ or "
    "labelsTr/ beside images/ or imagesTr/. For any other layout, give a table of files in place of the folder: a "
    "CSV with the columns scan, mask and patient."
)


@dataclass(frozen=True)
class Pair:
    image: Source
    mask: Source | None
    labels: frozenset[int]
    outline: Scan  # the image's geometry, without its voxels
    fingerprints: frozenset[str]  # of the channel that is used
    other_channels: frozenset[str]  # likewise


class Survey:
    def __init__(self, raw: Path, sources: Sources, channel: int, progress: Progress) -> None:
        self.description = replace(sources.description, channels=max(sources.description.channels, sources.channels))
        self.dropped, self.channel, self.listed_patients = sources.dropped, channel, sources.patients
        if not 0 <= channel < self.description.channels:
            raise InputError(f"--channel counts from 0, and these scans have {self.description.channels}.")
        self.pairs: dict[str, Pair] = {}
        self.copies: dict[str, str] = {}  # for each scan that is left out, the one of `pairs` that it repeats
        self.masked: set[str] = set()  # of both, those that have a mask
        images, masks, other_channels = sources.images, sources.masks, sources.other_channels
        if not masks and self.dropped[PREDICTED]:
            raise InputError(
                f"Every mask under {raw} was written by `medsweep predict`. If you have checked or corrected them, "
                "add --accept-predicted."
            )
        advice = CONVERTERS if self.dropped[NOT_NIFTI] else _LAYOUTS
        if not masks:
            raise InputError(f"There is no mask under {raw}. {advice}")
        if alone := sorted(masks.keys() - images.keys()):
            others = f", nor have {len(alone) - 1:,} other masks" * bool(alone[1:])
            raise InputError(f"{masks[alone[0]][0].path} is a mask and has no image{others}. {advice}")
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
                    _read_mask([kept, pair.mask], pair.outline)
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

    def _check(self, images: list[Source], masks: list[Source], others: list[Source]) -> tuple[Pair, bytes]:
        """Also a hash of all its frames."""
        image = _read_one(images)
        frames = self.frames(image)
        with blaming(image.path):
            check_volume(frames.shape[1:], image.spacing)
            check_slices(image.spacing)
        labels = self._labels(_read_mask(masks, image), image, len(frames)) if masks else frozenset()
        if len(frames) > 1 and labels == {0}:
            masks, labels = [], frozenset()
            self.dropped["4D masks with no labelled frame"] += 1
        own = frozenset(fingerprints_of(np.moveaxis(frames, 0, 3)))
        rest = [other.read() for other in others] + [image] * (frames.size < image.voxels.size)
        in_rest = frozenset().union(*(fingerprints_of(scan.voxels) for scan in rest))
        outline = replace(image, voxels=np.broadcast_to(np.float32(0), frames.shape[1:]))
        pair = Pair(images[0], masks[0] if masks else None, labels, outline, own, in_rest)
        return pair, hashlib.sha256(frames.tobytes()).digest()

    def _labels(self, mask: Scan, image: Scan, frames: int) -> frozenset[int]:
        if len(mask.frames()) != frames:
            raise another_shape(mask, image)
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


def _read_one(copies: list[Source], read: Callable[[Source], Scan] = Source.read) -> Scan:
    first = read(copies[0])
    for other in copies[1:]:
        if not np.array_equal(first.voxels, read(other).voxels, equal_nan=True):
            raise InputError(f"{first.path} and {other.path} stand for the same scan, and differ. Keep one of them.")
    return first


def _read_mask(copies: list[Source], image: Scan) -> Scan:
    return _read_one(copies, lambda mask: mask.read_on(image))
