"""Beating phantoms in ACDC's layout: a ring of muscle round the left ventricle, and a crescent beside it."""

from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np

from medsweep_datasets.cardiac.folds import LAST_TRAINING_PATIENT
from medsweep_datasets.cardiac.info import SIMULATED_KEY
from medsweep_datasets.cardiac.patients import GROUPS
from medsweep_datasets.errors import InputError
from medsweep_datasets.reader import Progress
from medsweep_datasets.scans.nifti import SIMULATED_MARK

MAX_PATIENTS = 999
FRAMES, ES_FRAME = 8, 4
_BRIGHTNESS = np.array([0.0, 190, 70, 220])  # by label; the body's is added to the background


@dataclass(frozen=True)
class _Heart:
    radius_mm: float
    wall_mm: float
    rv_radius_mm: float
    contraction: float  # the share of its radius that the LV loses by ES


_HEARTS = {
    "NOR": _Heart(25, 8, 32, 0.35),
    "MINF": _Heart(29, 7, 32, 0.2),
    "DCM": _Heart(35, 7, 36, 0.1),
    "HCM": _Heart(22, 15, 32, 0.45),
    "RV": _Heart(23, 8, 43, 0.33),
}


def simulate(out: Path, patients: int, seed: int = 0, progress: Progress = lambda what, count: None) -> None:
    if not 1 <= patients <= MAX_PATIENTS:
        raise InputError(f"The number of patients must be between 1 and {MAX_PATIENTS}.")
    for number in range(1, patients + 1):
        name, group, rng = f"patient{number:03d}", GROUPS[number % len(GROUPS)], np.random.default_rng([seed, number])
        spacing = (*[rng.uniform(1.4, 1.9)] * 2, 10.0)
        cine, labels = _beat(_HEARTS[group], spacing[0], rng)
        folder = out / ("training" if number <= LAST_TRAINING_PATIENT else "testing") / name
        folder.mkdir(parents=True)
        _save(cine, spacing, folder / f"{name}_4d.nii.gz")
        for frame in (1, ES_FRAME):
            _save(cine[..., frame - 1], spacing, folder / f"{name}_frame{frame:02d}.nii.gz")
            _save(labels[..., frame - 1], spacing, folder / f"{name}_frame{frame:02d}_gt.nii.gz")
        info = {"ED": 1, "ES": ES_FRAME, "Group": group, "NbFrame": FRAMES, SIMULATED_KEY: "yes"}
        (folder / "Info.cfg").write_text("".join(f"{key}: {value}\n" for key, value in info.items()), encoding="utf-8")
        progress("patients simulated", number)


def _beat(heart: _Heart, pixel_mm: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Images and labels, (X, Y, slices, frames)."""
    sides = rng.integers(140, 200, 2)
    x, y = np.meshgrid(*((np.arange(side) - side / 2) * pixel_mm for side in sides), indexing="ij")
    x, y = x[..., None, None], y[..., None, None]
    body = 110 * (np.hypot(x / 125, y / 100) < 1) * (1 + 0.3 * np.sin(x / 17 + rng.uniform(0, 6)) * np.sin(y / 23))

    size = rng.uniform(0.9, 1.1) * np.linspace(1, 0.55, rng.integers(3, 5))[:, None]  # from base to apex
    phase = np.interp(np.arange(1, FRAMES + 1), [1, ES_FRAME, FRAMES], [0, 1, 0])
    squeeze = 1 - heart.contraction * phase
    inner = heart.radius_mm * size * squeeze
    wall_area = size**2 * ((heart.radius_mm + heart.wall_mm) ** 2 - heart.radius_mm**2)  # over π; muscle keeps it
    outer = np.sqrt(inner**2 + wall_area)
    x, y, angle = x - rng.uniform(-15, 15), y - rng.uniform(-15, 15), rng.uniform(2.6, 3.7)
    from_lv, from_rv = np.hypot(x, y), np.hypot(x - outer * np.cos(angle), y - outer * np.sin(angle))
    regions = [from_lv < inner, from_lv < outer, from_rv < heart.rv_radius_mm * size * squeeze]
    labels = np.select(regions, [3, 2, 1]).astype(np.uint8)

    clean = np.where(labels, _BRIGHTNESS[labels], body)
    return np.abs(rng.uniform(0.7, 3) * (clean + rng.normal(0, 9, clean.shape))).astype(np.int16), labels


def _save(voxels: np.ndarray, spacing: tuple[float, ...], path: Path) -> None:
    image = nibabel.Nifti1Image(voxels, np.diag([-1.0, -1, 1, 1]))  # as ACDC's, which carries no spacing
    image.header.set_zooms((*spacing, 1.0)[: voxels.ndim])
    image.header["descrip"] = SIMULATED_MARK
    image.to_filename(path)
