"""NIfTI files in, and results out on the same grid."""

import gzip
import io
import itertools
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import RawFile

MAX_VOXELS = 2**29

# What a header's description says of a file that we wrote.
SIMULATED_MARK = b"simulated by medsweep"
PREDICTED_MARK = b"predicted by medsweep"
SYNTHESISED_MARK = b"synthesised by medsweep"

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_DAMAGE = (OSError, EOFError, zlib.error, ValueError, KeyError, HeaderDataError, WrapStructError)


@dataclass(frozen=True)
class Scan:
    path: str
    voxels: np.ndarray  # (X, Y, slices) or (X, Y, slices, frames), float32
    spacing: np.ndarray  # (3,) in mm, float32
    header: nibabel.Nifti1Header

    @property
    def axes(self) -> str:
        """Such as RAS. Empty where the file has no affine or the identity, as masks that a script wrote often do."""
        affine = self.header.get_best_affine()
        is_known = (self.header["sform_code"] or self.header["qform_code"]) and np.isfinite(affine).all()
        if not is_known or np.array_equal(affine, np.eye(4)):
            return ""
        return "".join(filter(None, nibabel.aff2axcodes(affine)))

    @property
    def is_simulated(self) -> bool:
        return bool(self.header["descrip"] == SIMULATED_MARK)

    def lies_on(self, other: "Scan") -> bool:
        """Whether the affines put each of its corners within a voxel of the other's."""
        corners = np.array(list(itertools.product(*((0, side - 1) for side in self.voxels.shape[:3]))))
        to_other = np.linalg.pinv(other.header.get_best_affine()) @ self.header.get_best_affine()
        return bool(np.abs(nibabel.affines.apply_affine(to_other, corners) - corners).max() < 1)

    def frames(self, channel: int = 0, channels: int = 1) -> np.ndarray:
        """(frames, X, Y, slices). In a data set of several channels, a fourth axis holds those and not frames."""
        volumes = np.moveaxis(self.voxels.reshape(*self.voxels.shape[:3], -1), 3, 0)
        if channels == 1 or len(volumes) == 1:
            return volumes
        if len(volumes) != channels:
            raise ValueError(f"its fourth axis has {len(volumes)} entries, and the data set has {channels} channels")
        return volumes[channel : channel + 1]

    def save_beside(self, voxels: np.ndarray, mark: bytes, path: Path) -> None:
        """With this scan's header, so with its qform, sform and zooms, even where they disagree."""
        header = self.header.copy()
        header.set_data_dtype(voxels.dtype)
        header["cal_min"] = header["cal_max"] = 0
        header["descrip"] = mark
        nibabel.Nifti1Image(voxels, None, header).to_filename(path)


def read_mark(file: RawFile) -> bytes:
    """The description in the file's header. No voxel is read."""
    with _naming_damage(file), gzip.open(file.open()) if file.name.endswith(".gz") else file.open() as stream:
        return nibabel.Nifti1Header(stream.read(nibabel.Nifti1Header.sizeof_hdr), check=False)["descrip"].item()


def read_scan(file: RawFile) -> Scan:
    with _naming_damage(file):
        content = gzip.decompress(file.content) if file.name.endswith(".gz") else file.content
        with nibabel.imageglobals.LoggingOutputSuppressor():
            image = nibabel.Nifti1Image.from_bytes(content)
        if math.prod(image.shape) > MAX_VOXELS:
            raise ValueError(f"its shape is {image.shape}, and the limit is {MAX_VOXELS:,} voxels")
        voxels = image.get_fdata(dtype=np.float32)
        # Unchecked, since nibabel would correct a size of 0 to 1 mm.
        sizes = nibabel.Nifti1Header.from_fileobj(io.BytesIO(content), check=False)["pixdim"][1:4]
        unit, _ = image.header.get_xyzt_units()
    if voxels.ndim not in (3, 4):
        raise InputError(f"{file.path} has {voxels.ndim} dimensions, and a volume has 3 and a cine 4.")
    if not (np.isfinite(sizes) & (sizes != 0)).all():
        raise InputError(f"{file.path} has no voxel size in its header: pixdim is {sizes.tolist()}.")
    # Never from the affine: ACDC's carries no spacing.
    spacing = np.array(image.header.get_zooms()[:3], np.float32) * np.float32(_MM_PER_UNIT.get(unit, 1))
    return Scan(file.path, voxels, spacing, image.header)


@contextmanager
def _naming_damage(file: RawFile) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{file.path} is damaged or is not a NIfTI-1 file: {cause}.") from None
