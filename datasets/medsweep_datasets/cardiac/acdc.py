"""ACDC's files, from either release: for each patient, Info.cfg, two labelled frames and perhaps a cine."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import numpy as np

from medsweep_datasets.cardiac.info import INFO_FILE, Info
from medsweep_datasets.cardiac.patients import CLASSES, GROUPS
from medsweep_datasets.cardiac.plausibility import spacing_fault
from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.scans.fingerprints import fingerprints_of
from medsweep_datasets.scans.nifti import PREDICTED_MARK, SYNTHESISED_MARK, Scan, read_mark, read_scan

CREDIT = "ACDC (Bernard et al., IEEE TMI 37(11), 2018), CC BY-NC-SA 4.0: for non-commercial research only"
PREDICTED = "patients with predicted masks, which --accept-predicted takes"

SCAN_NAME = re.compile(r"(?P<patient>patient\d+)_(?:4d|frame(?P<frame>\d+)(?P<mask>_gt)?)\.nii(?:\.gz)?")
_FILES = FileSearch(rf"{SCAN_NAME.pattern}|{re.escape(INFO_FILE)}")

_Role = tuple[str, int]  # "image" or "mask" with its frame, or "cine" with 0


@dataclass(frozen=True)
class Study:
    """One patient's scans, checked against each other."""

    images: list[Scan]  # ED, ES
    masks: list[Scan]
    cine: Scan | None

    def fingerprints(self) -> set[str]:
        return set().union(*(fingerprints_of(scan.voxels) for scan in (*self.images, self.cine) if scan))


@dataclass
class PatientFiles:
    id: str
    info: Info | None = None
    scans: dict[_Role, list[tuple[str, Path]]] = field(default_factory=lambda: defaultdict(list))
    is_predicted: bool = False  # whether `medsweep predict` wrote one of its masks
    is_synthesised: bool = False

    def why_left_out(self, accept_predicted: bool) -> str | None:
        """The kind of patient that it is, if it cannot train or be scored."""
        masks = [role for role in self.scans if role[0] == "mask"]
        if not masks:
            return "patients with no masks" if self.scans else "folders with no images"
        if self.is_synthesised:
            return "patients with synthesised files"
        if self.is_predicted and not accept_predicted:
            return PREDICTED
        scored = (self._scan(("mask", number), dimensions=3) for number in self.required_info().ed_and_es())
        if any(mask and not mask.voxels.any() for mask in scored):
            return "patients with an empty mask at ED or ES"
        return None

    def required_info(self) -> Info:
        if self.info is None:
            raise InputError(f"{self._folder()} has no Info.cfg, which gives {self.id}'s ED, ES and Group.")
        return self.info

    def group(self) -> str:
        info = self.required_info()
        if (group := info.text("Group").upper()) not in GROUPS:
            raise InputError(f"{info.path}: Group is {group[:40]!r}, and must be one of {', '.join(GROUPS)}.")
        return group

    def read(self) -> Study:
        cine = self._scan(("cine", 0), dimensions=4)
        numbers = self.required_info().ed_and_es(cine.voxels.shape[3] if cine else None)
        images = [self._frame("image", number, cine) for number in numbers]
        masks = [self._frame("mask", number, None).as_mask_of(images[0]) for number in numbers]
        if fault := spacing_fault(images[0]):
            raise InputError(f"{images[0].path}: {fault}.")
        for scan in (images[1], *masks, *([cine] if cine else [])):
            if scan.voxels.shape[:3] != images[0].voxels.shape:
                raise InputError(
                    f"{scan.path} has shape {scan.voxels.shape}, and its image {images[0].path} has shape "
                    f"{images[0].voxels.shape}. A patient's scans and masks must share one grid."
                )
        for mask in masks:
            if len(strange := np.setdiff1d(mask.voxels, list(CLASSES))):
                raise InputError(f"{mask.path} holds the label {strange[0]:g}. Labels are 0, 1 RV, 2 MYO and 3 LV.")
        return Study(images, masks, cine)

    def _frame(self, kind: str, number: int, cine: Scan | None) -> Scan:
        if scan := self._scan((kind, number), dimensions=3):
            return scan
        if cine:
            return replace(cine, voxels=cine.voxels[..., number - 1])
        name = f"{self.id}_frame{number:02d}{'_gt' * (kind == 'mask')}.nii.gz"
        raise InputError(f"{self._folder()} has no {name}, and its Info.cfg names frame {number} as ED or ES.")

    def _scan(self, role: _Role, dimensions: int) -> Scan | None:
        copies = [read_scan(RawFile(path, spooled.read_bytes())) for path, spooled in self.scans.get(role, [])]
        for copy in copies:
            if copy.voxels.ndim != dimensions:
                raise InputError(f"{copy.path} has shape {copy.voxels.shape}, and needs {dimensions} dimensions.")
            if not np.array_equal(copy.voxels, copies[0].voxels, equal_nan=True):
                raise InputError(f"{copies[0].path} and {copy.path} differ. Keep one of them.")
        return copies[0] if copies else None

    def _folder(self) -> PurePosixPath:
        return PurePosixPath(next(iter(self.scans.values()))[0][0]).parent


def find_patients(root: Path, spool: Path) -> list[PatientFiles]:
    """An archive gives a patient's files in any order, and only once, so they wait in `spool`."""
    patients: dict[str, PatientFiles] = {}
    for number, file in enumerate(_FILES.under(root)):
        scan = SCAN_NAME.fullmatch(file.name)
        name = scan["patient"] if scan else PurePosixPath(file.path).parent.name.lower()
        if not re.fullmatch(r"patient\d+", name):
            continue
        patient = patients.setdefault(name, PatientFiles(name))
        if scan:
            kind = "cine" if scan["frame"] is None else "mask" if scan["mask"] else "image"
            mark = read_mark(file)
            patient.is_predicted |= mark == PREDICTED_MARK
            patient.is_synthesised |= mark == SYNTHESISED_MARK
            (spooled := spool / str(number)).write_bytes(file.content)
            patient.scans[kind, int(scan["frame"] or 0)].append((file.path, spooled))
        else:
            info = Info.of(file)
            if patient.info and patient.info.entries != info.entries:
                raise InputError(f"{patient.info.path} and {info.path} differ. Keep one of them.")
            patient.info = info
    return [patients[name] for name in sorted(patients)]
