"""Which files are a data set's images and masks, before any voxel is read."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.scans.description import DESCRIPTION_FILE, Description
from medsweep_datasets.scans.names import NIFTI, names_of
from medsweep_datasets.scans.nifti import (
    CONVERTERS,
    PREDICTED_MARK,
    SYNTHESISED_MARK,
    Scan,
    channels_in,
    read_header,
    read_scan,
)

PREDICTED = "predicted masks, which --accept-predicted takes"
NOT_NIFTI = "volumes that are not NIfTI"

_OTHER_FORMATS = (".nrrd", ".mha", ".mhd")
_FILES = FileSearch(rf".*({NIFTI}|{'|'.join(_OTHER_FORMATS)})|{DESCRIPTION_FILE}")


@dataclass(frozen=True)
class Source:
    """A NIfTI file on disk. An archive gives its files in any order, and only once, so its members are copied out."""

    path: str
    copy: Path
    is_predicted: bool

    def read(self) -> Scan:
        return read_scan(RawFile(self.path, self.copy.read_bytes()))

    def read_on(self, image: Scan) -> Scan:
        """As a mask on the image's grid."""
        mask = self.read().as_mask_of(image)
        if mask.voxels.shape[:3] != image.voxels.shape[:3]:
            raise another_shape(mask, image)
        if mask.axes and image.axes and mask.axes != image.axes:
            raise InputError(
                f"{mask.path} runs along {mask.axes}, and its image {image.path} along {image.axes}. Once "
                "turned, it has another spacing or origin. They must share one grid."
            )
        if mask.axes and image.axes and not mask.lies_on(image):
            raise InputError(
                f"{mask.path} has another spacing or origin than its image {image.path}. They must share one grid."
            )
        return mask


@dataclass(frozen=True)
class MaskParts(Source):
    """A mask that has a file for each class, in the labels' order. Where two overlap, the later one holds."""

    parts: tuple[Source, ...] = ()

    def read_on(self, image: Scan) -> Scan:
        labels = None
        for label, part in enumerate(self.parts, 1):
            mask = part.read_on(image)
            if len(np.unique(mask.voxels[mask.voxels != 0])) > 1:
                raise InputError(f"{part.path} stands for one class, and holds several labels.")
            if labels is None:
                labels = np.zeros_like(mask.voxels)
            elif labels.shape != mask.voxels.shape:
                raise another_shape(mask, image)
            labels[mask.voxels != 0] = label
        assert labels is not None
        return replace(mask, voxels=labels)


def another_shape(mask: Scan, image: Scan) -> InputError:
    return InputError(
        f"{mask.path} has shape {mask.header.get_data_shape()}, and its image {image.path} has shape "
        f"{image.header.get_data_shape()}. They must share one grid."
    )


def _by_scan() -> dict[str, list[Source]]:
    return defaultdict(list)


@dataclass
class Sources:
    """Each scan's files, of which several are copies."""

    accept_predicted: bool
    images: dict[str, list[Source]] = field(default_factory=_by_scan)
    masks: dict[str, list[Source]] = field(default_factory=_by_scan)
    other_channels: dict[str, list[Source]] = field(default_factory=_by_scan)
    patients: dict[str, str] = field(default_factory=dict)  # of each scan, where a table of files says so
    description: Description = field(default_factory=Description)
    dropped: Counter[str] = field(default_factory=Counter)
    channels: int = 1  # as the files show them

    def admit(self, file: RawFile, copy: Path) -> Source | None:
        """None for a file that one of our models wrote, and that is no evidence."""
        header = read_header(file)
        if (mark := header["descrip"].item()) == SYNTHESISED_MARK:
            self.dropped["synthesised scans and masks"] += 1
        elif mark == PREDICTED_MARK and not self.accept_predicted:
            self.dropped[PREDICTED] += 1
        else:
            self.channels = max(self.channels, channels_in(header))
            return Source(file.path, copy, mark == PREDICTED_MARK)
        return None

    def describe(self, file: RawFile) -> None:
        described = Description.of(file)
        if self.description.path and replace(described, path=self.description.path) != self.description:
            raise InputError(f"{self.description.path} and {file.path} differ. Name one data set's folder.")
        self.description = described


def named_sources(raw: Path, spool: Path, channel: int, accept_predicted: bool) -> Sources:
    """A folder's or an archive's files, sorted by their names."""
    found, files = Sources(accept_predicted), list[Source]()
    for file in _FILES.under(raw):
        if file.name == DESCRIPTION_FILE:
            found.describe(file)
        elif file.name.endswith(_OTHER_FORMATS):
            found.dropped[NOT_NIFTI] += 1
        elif source := found.admit(file, spool / str(len(files))):
            source.copy.write_bytes(file.content)
            files.append(source)
    if not files:
        raise InputError(f"There is no .nii or .nii.gz file under {raw}. {CONVERTERS}")

    names = names_of([source.path for source in files], {source.path for source in files if source.is_predicted})
    in_names = max(name.channel for name in names) + 1
    found.channels = max(found.channels, in_names)
    for source, name in zip(files, names, strict=True):
        if name.is_mask or in_names == 1 or name.channel == channel:
            (found.masks if name.is_mask else found.images)[name.scan].append(source)
        else:
            found.other_channels[name.scan].append(source)
            found.dropped["files of other channels"] += 1
    for scan, own in found.masks.items():
        found.masks[scan] = [mask for mask in own if not mask.is_predicted] or own
        found.dropped["predicted masks of scans that have a true one"] += len(own) - len(found.masks[scan])
    return found
