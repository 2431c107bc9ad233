"""ACDC's files to shards, one patient at a time."""

from collections import Counter
from pathlib import Path

import numpy as np

from medsweep_datasets.cardiac.acdc import CREDIT, PREDICTED, PatientFiles, Study, find_patients
from medsweep_datasets.cardiac.folds import FOLDS, LAST_TRAINING_PATIENT, SPLIT_SEED, split_fold
from medsweep_datasets.cardiac.info import SIMULATED_KEY
from medsweep_datasets.cardiac.motion import centre_of_motion_mm
from medsweep_datasets.cardiac.patients import CLASSES, GROUPS, KIND, VIEWS, Patient
from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.reader import Progress
from medsweep_datasets.scans.nifti import CONVERTERS, Scan
from medsweep_datasets.scans.preprocessing import Resampler, View, check_volume
from medsweep_datasets.shards.manifest import SPLITS, Manifest
from medsweep_datasets.shards.writer import writing_shards


def prepare(
    raw: Path,
    out: Path,
    progress: Progress = lambda what, count: None,
    fold: str = "0",
    accept_predicted: bool = False,
    grid: str = "heart",
) -> Manifest:
    if grid not in VIEWS:
        raise InputError(f"--grid is one of {', '.join(VIEWS)}, not {grid!r}.")
    if fold not in FOLDS:
        raise InputError(f"--fold is one of {', '.join(FOLDS)}, not {fold!r}.")
    with writing_shards(out) as writer:
        labelled, dropped = _labelled(raw, writer.scratch, accept_predicted)
        splits = split_fold({name: patient.group() for name, patient in labelled.items()}, fold)
        later = f"patients after {LAST_TRAINING_PATIENT}"
        if fold == "official" and not splits["test"]:
            raise InputError(f"--fold official tests on the {later}, and {raw} has none with masks.")
        if not any(splits.values()):
            raise InputError(f"{raw} has only {later}, who are ACDC's test set. Add --fold official.")
        dropped[f"{later}, whom --fold official tests on"] = len(labelled) - sum(map(len, splits.values()))

        counts = {split: {"patients": 0, "with a cine": 0, "labelled slices": 0, "all slices": 0} for split in SPLITS}
        fingerprints: dict[str, list[str]] = {}
        holders: dict[str, str] = {}
        for split in SPLITS:
            for name in splits[split]:
                study = labelled[name].read()
                fingerprints[name] = sorted(study.fingerprints())
                _refuse_repeats(study.images[0].path, fingerprints[name], holders)
                patient, has_cine = _preprocess(labelled[name], study, VIEWS[grid]), study.cine is not None
                writer.add(split, vars(patient))
                frames, slices = patient.frames.shape[:2]
                for what, count in zip(counts[split], (1, has_cine, 2 * slices, frames * slices), strict=True):
                    counts[split][what] += count
                progress("patients written", sum(count["patients"] for count in counts.values()))

        simulated = any(labelled[name].required_info().has(SIMULATED_KEY) for name in fingerprints)
        predicted = sum(labelled[name].is_predicted for name in fingerprints)
        note = f"{predicted:,} patients' masks were predicted by a model. A score on them measures agreement with it."
        return writer.finish(
            name="acdc" + {"0": "", "1": "-fold1", "2": "-fold2"}.get(fold, f"-{fold}") + "-simulated" * simulated,
            kind=KIND,
            settings={
                "source": "acdc",
                "credit": "Simulated phantoms" if simulated else CREDIT,
                "fold": fold,
                "split_seed": SPLIT_SEED,
                "view": VIEWS[grid].stored(),
                "classes": list(CLASSES.values()),
            },
            scaling={},  # each volume has its own
            counts=counts,
            dropped=dict(sorted((+dropped).items())),
            splits=splits,
            notes=[note] * bool(predicted),
            fingerprints=fingerprints,
        )


def _labelled(raw: Path, spool: Path, accept_predicted: bool) -> tuple[dict[str, PatientFiles], Counter[str]]:
    """The patients whose masks can be used, and a count of the others."""
    labelled, dropped = {}, Counter[str]()
    for patient in find_patients(raw, spool):
        if reason := patient.why_left_out(accept_predicted):
            dropped[reason] += 1
        else:
            labelled[patient.id] = patient
    if not labelled and dropped[PREDICTED]:
        raise InputError(
            f"The masks under {raw} were written by `medsweep predict`. If you have checked or corrected them, "
            "add --accept-predicted."
        )
    if not labelled:
        raise InputError(
            f"No labelled ACDC patient, such as patientNNN/patientNNN_frame01_gt.nii.gz, under {raw}. {CONVERTERS}"
        )
    return labelled, dropped


def _refuse_repeats(path: str, fingerprints: list[str], holders: dict[str, str]) -> None:
    """`holders` has a file of each earlier patient by fingerprint, and gets this one's."""
    for fingerprint in fingerprints:
        if (other := holders.setdefault(fingerprint, path)) != path:
            raise InputError(
                f"The patients of {other} and {path} share a volume, so they are one person. Keep one of the two."
            )


def _preprocess(files: PatientFiles, study: Study, view: View) -> Patient:
    first, second = study.images
    with blaming(first.path):
        check_volume(first.voxels.shape, first.spacing)
    centre = centre_of_motion_mm(first.voxels, second.voxels, first.spacing) if view.finds_heart else np.zeros(2)
    offset = np.rint(centre / view.pixel_mm).astype(int).tolist()
    resampler = Resampler(first.voxels.shape, first.spacing, view, offset=offset)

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
    return Patient(
        frames=frames,
        labelled=ed_es,
        masks=np.stack([resampler.mask_in(mask.voxels) for mask in study.masks]),
        group=np.array([GROUPS.index(files.group())]),
        original_images=np.stack([image.voxels for image in study.images]),
        original_masks=np.stack([mask.voxels for mask in study.masks]).astype(np.uint8),
        spacing=first.spacing,
    )
