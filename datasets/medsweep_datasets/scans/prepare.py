"""`medsweep prepare scans`: a user's NIfTI files to shards, one scan at a time."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.scans.patients import scans_by_patient
from medsweep_datasets.scans.preprocessing import SIZE, Resampler, View
from medsweep_datasets.scans.stacks import KIND, Stack
from medsweep_datasets.scans.survey import Pair, Survey
from medsweep_datasets.shards.manifest import SPLITS, Manifest, data_set_name
from medsweep_datasets.shards.splits import split_patients
from medsweep_datasets.shards.writer import writing_shards

SPLIT_SEED = 0
CLIPPED_PERCENT = 0.5  # as nnU-Net clips CT. More would flatten a small bright organ.
FIELD_PERCENTILE = 95  # of the training scans' widths, so that one very wide scan costs the others no detail


def prepare(
    raw: Path,
    out: Path,
    progress: Callable[[str, int], None] = lambda what, count: None,
    *,
    name: str = KIND,
    patients: Path | None = None,
    channel: int = 0,
    field_mm: float | None = None,
) -> Manifest:
    name = data_set_name(name)
    if field_mm is not None and not 1 <= field_mm <= 10_000:
        raise InputError(f"--field-mm is a width from 1 to 10,000 mm, not {field_mm:g}.")
    with writing_shards(out) as writer, tempfile.TemporaryDirectory(dir=writer.folder) as spool:
        survey = Survey(raw, Path(spool), channel, progress)
        grouped = scans_by_patient(list(survey.pairs), patients)
        pairs = {patient: [survey.pairs[scan] for scan in scans] for patient, scans in grouped.items()}
        splits = _split(pairs)
        widths = [pair.width_mm for patient in splits["train"] for pair in pairs[patient]]
        field_mm = field_mm or round(float(np.percentile(widths, FIELD_PERCENTILE)), 1)
        view = View(field_mm / SIZE, CLIPPED_PERCENT, survey.labels)

        counts, cut_off = {split: Counter[str]() for split in SPLITS}, 0
        for split in SPLITS:
            for place, patient in enumerate(splits[split]):
                counts[split].update({"patients": 1, "with masks": int(any(pair.mask for pair in pairs[patient]))})
                for pair in pairs[patient]:
                    if split != "train" and not pair.mask:
                        survey.dropped["scans with no mask of validation and test patients"] += 1
                        continue
                    stack, is_cut_off = _preprocess(survey, pair, view, is_scored=split != "train")
                    writer.add(split, {**vars(stack), "patient": np.array([place])})
                    frames, slices = stack.frames.shape[:2]
                    added = {"scans": 1, "labelled slices": len(stack.labelled) * slices, "all slices": frames * slices}
                    counts[split].update(added)
                    cut_off += is_cut_off
                    progress("scans written", sum(count["scans"] for count in counts.values()))

        classes = survey.description.class_names(survey.labels)
        is_simulated = any(pair.is_simulated for pair in survey.pairs.values())
        return writer.finish(
            name=name + "-simulated" * is_simulated,
            kind=KIND,
            settings={
                "source": KIND,
                "credit": "Simulated phantoms" if is_simulated else "the user's own scans",
                "split_seed": SPLIT_SEED,
                "view": asdict(view),
                "classes": classes,
                "channel": channel,
                "channels": survey.description.channels,
            },
            scaling={},  # each volume has its own
            counts={split: dict(count) for split, count in counts.items()},
            dropped=dict(sorted(survey.dropped.items())),
            splits=splits,
            notes=list(_notes(survey, view, classes, cut_off, len(pairs), is_listed=bool(patients))),
        )


def _split(pairs: dict[str, list[Pair]]) -> dict[str, list[str]]:
    """Only patients with masks can be scored. Those who train come first, for `label_fraction` to take from."""
    labelled = {patient: 0 for patient, own in pairs.items() if any(pair.mask for pair in own)}
    if len(labelled) < len(SPLITS):
        raise InputError(
            f"Training, validation and test each need a patient with a mask, and there are {len(labelled)}."
        )
    splits = split_patients(labelled, SPLIT_SEED)
    return {**splits, "train": [*splits["train"], *sorted(pairs.keys() - labelled.keys())]}


def _preprocess(survey: Survey, pair: Pair, view: View, is_scored: bool) -> tuple[Stack, bool]:
    """Also whether the view leaves out part of a mask."""
    image = pair.image.read()
    volumes = survey.frames(image)
    masks = (pair.mask.read().frames() if pair.mask else volumes[:0]).astype(view.label_type)
    # In a series, an empty frame is one that nobody labelled. A lone empty mask says that nothing is there.
    labelled = np.flatnonzero(masks.any(axis=(1, 2, 3)) | (not masks.any()))
    with blaming(image.path):
        resampler = Resampler(volumes.shape[1:], image.spacing, view)
        frames = np.stack([resampler.image_in(volume)[0] for volume in volumes])
    scored = labelled if is_scored else labelled[:0]
    stack = Stack(
        frames=frames,
        labelled=labelled,
        masks=np.array([resampler.mask_in(mask) for mask in masks[labelled]], np.uint8).reshape(-1, *frames.shape[1:]),
        original_images=volumes[scored],
        original_masks=masks[scored],
        spacing=image.spacing,
    )
    return stack, bool((masks * ~resampler.seen()).any())


def _notes(
    survey: Survey, view: View, classes: list[str], cut_off: int, patients: int, is_listed: bool
) -> Iterator[str]:
    yield "Classes: " + ", ".join(f"{label} {name}" for label, name in zip(view.labels, classes, strict=True)) + "."
    yield f"A model sees each slice's central {view.pixel_mm * SIZE:g} mm, in pixels of {view.pixel_mm:.2g} mm."
    if cut_off:
        yield f"{cut_off:,} masks reach beyond that. A larger --field-mm takes them in."
    if not is_listed:
        yield f"By their names, {len(survey.pairs):,} scans are of {patients:,} patients. If not, give --patients."
    if survey.description.channels > 1:
        yield f"Of {survey.description.channels} channels, only number {survey.channel} is used. See --channel."
    if len(axes := {pair.axes for pair in survey.pairs.values()} - {""}) > 1:
        yield f"The scans' axes differ ({', '.join(sorted(axes))}), and none is turned. Reorient them to one first."
