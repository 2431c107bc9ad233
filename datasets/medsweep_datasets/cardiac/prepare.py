"""ACDC's files to shards, one patient at a time."""

import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from medsweep_datasets.cardiac.acdc import CREDIT, PatientFiles, find_patients
from medsweep_datasets.cardiac.folds import FOLDS, SPLIT_SEED, split_fold
from medsweep_datasets.cardiac.info import SIMULATED_KEY
from medsweep_datasets.cardiac.patients import CLASSES, GROUPS, KIND, VIEW, Patient
from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.scans.nifti import Scan
from medsweep_datasets.scans.preprocessing import Resampler
from medsweep_datasets.shards.manifest import SPLITS, Manifest
from medsweep_datasets.shards.writer import writing_shards


def prepare(
    raw: Path, out: Path, progress: Callable[[str, int], None] = lambda what, count: None, fold: str = "0"
) -> Manifest:
    if fold not in FOLDS:
        raise InputError(f"--fold is one of {', '.join(FOLDS)}, not {fold!r}.")
    with writing_shards(out) as writer, tempfile.TemporaryDirectory(dir=writer.folder) as spool:
        found = find_patients(raw, Path(spool))
        labelled = {patient.id: patient for patient in found if patient.has_masks}
        if not labelled:
            raise InputError(f"No labelled ACDC patient, such as patientNNN/patientNNN_frame01_gt.nii.gz, under {raw}.")
        splits = split_fold({name: patient.group() for name, patient in labelled.items()}, fold)
        dropped = Counter(
            "patients with no masks" if patient.scans else "folders with no images"
            for patient in found
            if not patient.has_masks
        )
        dropped["patients outside the authors' split"] = len(labelled) - sum(map(len, splits.values()))

        counts = {split: {"patients": 0, "with a cine": 0, "labelled slices": 0, "all slices": 0} for split in SPLITS}
        for split in SPLITS:
            for name in splits[split]:
                patient, has_cine = _preprocess(labelled[name])
                writer.add(split, vars(patient))
                frames, slices = patient.frames.shape[:2]
                for what, count in zip(counts[split], (1, has_cine, 2 * slices, frames * slices), strict=True):
                    counts[split][what] += count
                progress("patients written", sum(count["patients"] for count in counts.values()))

        simulated = any(patient.required_info().has(SIMULATED_KEY) for patient in labelled.values())
        return writer.finish(
            name="acdc" + {"0": "", "authors": "-authors"}.get(fold, f"-fold{fold}") + "-simulated" * simulated,
            kind=KIND,
            settings={
                "source": "acdc",
                "credit": "Simulated phantoms" if simulated else CREDIT,
                "fold": fold,
                "split_seed": SPLIT_SEED,
                "view": asdict(VIEW),
                "classes": list(CLASSES.values()),
            },
            scaling={},  # each volume has its own
            counts=counts,
            dropped=dict(sorted((+dropped).items())),
            splits=splits,
        )


def _preprocess(files: PatientFiles) -> tuple[Patient, bool]:
    study = files.read()
    first = study.images[0]
    with blaming(first.path):
        resampler = Resampler(first.voxels.shape, first.spacing, VIEW)

    def slices_of(scan: Scan, volume: np.ndarray) -> np.ndarray:
        with blaming(scan.path):
            return resampler.image_in(volume)[0]

    frames = labelled = np.stack([slices_of(image, image.voxels) for image in study.images])
    ed_es = np.arange(2)
    if study.cine:
        frames = np.stack([slices_of(study.cine, volume) for volume in np.moveaxis(study.cine.voxels, 3, 0)])
        ed_es = np.array(files.required_info().ed_and_es()) - 1
        frames[ed_es] = labelled
        if ed_es[1] < ed_es[0]:  # a cine is a loop, so it may start at ED
            frames, ed_es = np.roll(frames, -ed_es[0], axis=0), (ed_es - ed_es[0]) % len(frames)
    patient = Patient(
        frames=frames,
        labelled=ed_es,
        masks=np.stack([resampler.mask_in(mask.voxels) for mask in study.masks]),
        group=np.array([GROUPS.index(files.group())]),
        original_images=np.stack([image.voxels for image in study.images]),
        original_masks=np.stack([mask.voxels for mask in study.masks]).astype(np.uint8),
        spacing=first.spacing,
    )
    return patient, study.cine is not None
