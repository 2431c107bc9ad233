"""NIfTI files in, and results out on the same grid."""

import gzip
import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel import orientations
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import RawFile
from medsweep_datasets.scans.preprocessing import slices_last

MAX_VOXELS = 2**29
CONVERTERS = (
    "Only NIfTI is read. Convert DICOM with dcm2niix (`dcm2niix -z y -o OUT FOLDER`), and NRRD or MetaImage with "
    'SimpleITK (`sitk.WriteImage(sitk.ReadImage("a.nrrd"), "a.nii.gz")`).'
)

# What a header's description says of a file that we wrote.
SIMULATED_MARK = b"simulated by medsweep"
PREDICTED_MARK = b"predicted by medsweep"
SYNTHESISED_MARK = b"synthesised by medsweep"

Predict = Callable[[dict[str, np.ndarray]], Mapping[str, np.ndarray]]

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_LABEL_ROUNDING = 0.01  # a header's scaling turns the label 1 into 1.00002
_DAMAGE = (OSError, EOFError, zlib.error, ValueError, KeyError, OverflowError, HeaderDataError, WrapStructError)


def _unturned() -> np.ndarray:
    return np.array([[0, 1], [1, 1], [2, 1]])


@dataclass(frozen=True)
class Scan:
    path: str
    voxels: np.ndarray  # (X, Y, slices) or (X, Y, slices, frames), float32
    spacing: np.ndarray  # (3,) in mm, float32
    header: nibabel.Nifti1Header
    turn: np.ndarray = field(default_factory=_unturned)  # from the file's axes to these, as a nibabel orientation

    @property
    def affine(self) -> np.ndarray:
        return self.header.get_best_affine() @ orientations.inv_ornt_aff(self.turn, self.header.get_data_shape()[:3])

    @property
    def axes(self) -> str:
        """Such as RAS. Empty where the file has no affine or the identity, as masks that a script wrote often do."""
        stored = self.header.get_best_affine()
        is_known = (self.header["sform_code"] or self.header["qform_code"]) and np.isfinite(stored).all()
        if not is_known or np.array_equal(stored, np.eye(4)):
            return ""
        codes = nibabel.aff2axcodes(self.affine)
        return "".join(codes) if all(codes) else ""

    @property
    def has_placeholder_spacing(self) -> bool:
        """Voxels of 1 mm and no place in a scanner, as in an array that was saved with `np.eye(4)`."""
        is_placed = self.axes and not np.array_equal(np.abs(self.header.get_best_affine()), np.eye(4))
        return bool((self.spacing == 1).all() and not is_placed)

    @property
    def is_simulated(self) -> bool:
        return bool(self.header["descrip"] == SIMULATED_MARK)

    def along(self, axes: str) -> "Scan":
        return self._turned(_turn_to(axes, self.axes, self.spacing))

    def as_mask_of(self, image: "Scan") -> "Scan":
        """With whole labels, and turned to the image's axes: by its affine if that fits, or else as the image was."""
        whole = np.rint(self.voxels)
        mask = replace(self, voxels=np.where(np.abs(self.voxels - whole) < _LABEL_ROUNDING, whole, self.voxels))
        if mask.axes and image.axes and (turned := mask._turned(_between(mask.axes, image.axes))).lies_on(image):
            return turned
        return mask._turned(_inverse(mask.turn))._turned(image.turn)

    def lies_on(self, other: "Scan") -> bool:
        """Whether the affines put each of its corners within a voxel of the other's."""
        corners = np.array(list(itertools.product(*((0, side - 1) for side in self.voxels.shape[:3]))))
        to_other = np.linalg.pinv(other.affine) @ self.affine
        return bool(np.abs(nibabel.affines.apply_affine(to_other, corners) - corners).max() < 1)

    def frames(self, channel: int = 0, channels: int = 1) -> np.ndarray:
        """(frames, X, Y, slices). In a data set of several channels, a fourth axis holds those and not frames."""
        volumes = np.moveaxis(self.voxels.reshape(*self.voxels.shape[:3], -1), 3, 0)
        if len(volumes) == 1 or channels == channels_in(self.header) == 1:
            return volumes
        if len(volumes) != channels:
            raise ValueError(f"it holds {len(volumes)} channels, and the data set has {channels}. Save it with as many")
        return volumes[channel : channel + 1]

    def save_beside(self, voxels: np.ndarray, mark: bytes, path: Path) -> None:
        """With this scan's header and its file's axes, so with its qform, sform and zooms, even where they disagree."""
        header = self.header.copy()
        header.set_data_dtype(voxels.dtype)
        header.set_intent("none")
        header["cal_min"] = header["cal_max"] = 0
        header["descrip"] = mark
        _image_type(header)(orientations.apply_orientation(voxels, _inverse(self.turn)), None, header).to_filename(path)

    def _turned(self, turn: np.ndarray) -> "Scan":
        then = turn[self.turn[:, 0].astype(int)]
        return replace(
            self,
            voxels=orientations.apply_orientation(self.voxels, turn),
            spacing=self.spacing[np.argsort(turn[:, 0])],
            turn=np.column_stack([then[:, 0], then[:, 1] * self.turn[:, 1]]),
        )


def predict_along(predict: Predict, wanted: str, axes: str, scan: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A segmenter's mask of a volume that lies along `axes`, where the segmenter knows volumes along `wanted`."""
    turn = _turn_to(wanted, axes, scan["spacing"])
    image, spacing = orientations.apply_orientation(scan["image"], turn), scan["spacing"][np.argsort(turn[:, 0])]
    mask = predict({"image": image, "spacing": spacing})["mask"]
    return {"mask": orientations.apply_orientation(mask, _inverse(turn))}


def _turn_to(wanted: str, axes: str, spacing: np.ndarray) -> np.ndarray:
    """No turn unless both are known, nor for thick slices that were acquired in another plane."""
    if not (wanted and axes):
        return _unturned()
    turn = _between(axes, wanted)
    return _unturned() if turn[2, 0] != 2 and spacing[2] > 1.2 * spacing[:2].max() else turn


def _between(axes: str, other: str) -> np.ndarray:
    return orientations.ornt_transform(orientations.axcodes2ornt(axes), orientations.axcodes2ornt(other))


def _inverse(turn: np.ndarray) -> np.ndarray:
    order = np.argsort(turn[:, 0])
    return np.column_stack([order, turn[order, 1]])


def channels_in(header: nibabel.Nifti1Header) -> int:
    """ITK stores them as (X, Y, Z, 1, channels)."""
    return int(header["dim"][5]) if header["dim"][0] == 5 else 1


def read_header(file: RawFile) -> nibabel.Nifti1Header:
    """As it is stored: nibabel's checks would correct a voxel size of 0 to 1 mm. No voxel is read."""
    with _opened(file) as stream:
        block = stream.read(nibabel.Nifti2Header.sizeof_hdr)
        for kind in (nibabel.Nifti2Header, nibabel.Nifti1Header):
            if kind.may_contain_header(block):
                return kind(block[: kind.sizeof_hdr], check=False)
        raise ValueError("it has no such header")


def read_mark(file: RawFile) -> bytes:
    return read_header(file)["descrip"].item()


def read_scan(file: RawFile) -> Scan:
    """With its slices along the third axis. Whatever the header can refuse is refused before a voxel is read."""
    header = read_header(file)
    with _opened(file) as stream, nibabel.imageglobals.LoggingOutputSuppressor():
        shape = _checked_shape(header, file.path)
        # nibabel would first allocate all that the header claims.
        stream.seek(header.get_data_offset() + math.prod(shape) * header.get_data_dtype().itemsize - 1)
        if not stream.read(2):  # the second byte makes gzip check its sum
            raise ValueError("it holds fewer voxels than its header says")
        stream.seek(0)
        image = _image_type(header).from_stream(stream)
        voxels = image.get_fdata(dtype=np.float32).reshape(shape)
        unit, _ = image.header.get_xyzt_units()
    # Never from the affine: ACDC's carries no spacing.
    spacing = np.array(image.header.get_zooms()[:3], np.float32) * np.float32(_MM_PER_UNIT.get(unit, 1))
    scan = Scan(file.path, voxels, spacing, image.header)
    return scan._turned(np.column_stack([np.argsort(slices_last(spacing)), np.ones(3)]))


def _checked_shape(header: nibabel.Nifti1Header, path: str) -> tuple[int, ...]:
    shape, sizes = header.get_data_shape(), header["pixdim"][1:4]
    if len(shape) == 5 and 1 in shape[3:]:
        shape = (*shape[:3], *(length for length in shape[3:] if length != 1))
    if len(shape) not in (3, 4):
        raise InputError(f"{path} has {len(shape)} dimensions, and a volume has 3 and a cine 4.")
    if not 0 < math.prod(shape) <= MAX_VOXELS:
        raise InputError(f"{path} has the shape {shape}, and the limit is {MAX_VOXELS:,} voxels.")
    if header.get_data_dtype().kind not in "iuf":
        kind = header.get_value_label("datatype")
        raise InputError(f"{path} holds {kind} voxels. Save it with one real number in each, such as its grey value.")
    if not (np.isfinite(sizes) & (sizes != 0)).all():
        raise InputError(f"{path} has no voxel size in its header: pixdim is {sizes.tolist()}.")
    return shape


def _image_type(header: nibabel.Nifti1Header) -> type[nibabel.Nifti1Image]:
    return nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image


@contextmanager
def _opened(file: RawFile) -> Iterator[Any]:
    try:
        with gzip.open(file.open()) if file.name.endswith(".gz") else file.open() as stream:
            yield stream
    except InputError:
        raise
    except _DAMAGE as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{file.path} is damaged or is not a NIfTI file: {cause}.") from None
