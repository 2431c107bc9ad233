"""`medsweep prepare scans`: a user's NIfTI files to shards, one scan at a time."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from medsweep_datasets.errors import blaming
from medsweep_datasets.reader import Progress
from medsweep_datasets.scans.cohort import SPLIT_SEED, Cohort
from medsweep_datasets.scans.listing import listed_sources, table_of_files
from medsweep_datasets.scans.nifti import CONVERTERS
from medsweep_datasets.scans.planning import check_flags, plan_view, refuse_placeholders, usual_axes
from medsweep_datasets.scans.preprocessing import Resampler, View
from medsweep_datasets.scans.sources import NOT_NIFTI, named_sources
from medsweep_datasets.scans.stacks import KIND, Stack
from medsweep_datasets.scans.survey import Pair, Survey
from medsweep_datasets.shards.manifest import SPLITS, Manifest, data_set_name
from medsweep_datasets.shards.writer import writing_shards

_COUNTED = ("patients", "with masks", "scans", "labelled slices", "all slices")


def prepare(
    raw: Path,
    out: Path,
    progress: Progress = lambda what, count: None,
    *,
    name: str = KIND,
    patients: Path | None = None,
    channel: int = 0,
    field_mm: float | None = None,
    pixel_mm: float | None = None,
    accept_predicted: bool = False,
) -> Manifest:
    name = data_set_name(name)
    check_flags(field_mm, pixel_mm)
    with writing_shards(out) as writer:
        if table := table_of_files(raw, patients):
            sources = listed_sources(table, raw if raw.is_dir() else raw.parent, accept_predicted)
        else:
            sources = named_sources(raw, writer.scratch, channel, accept_predicted)
        survey = Survey(raw, sources, channel, progress)
        refuse_placeholders([pair.outline for pair in survey.pairs.values()])
        cohort = Cohort(survey, patients)
        pairs, splits = cohort.pairs, cohort.splits
        survey.dropped["patients of the test folder who have no mask there"] = cohort.left_out
        outlines = [pair.outline for patient in splits["train"] or splits["test"] for pair in pairs[patient]]
        axes = usual_axes(outlines)
        view = plan_view([outline.along(axes) for outline in outlines], survey.labels, field_mm, pixel_mm)

        counts, cut_off = {split: Counter(dict.fromkeys(_COUNTED, 0)) for split in SPLITS}, 0
        for split in SPLITS:
            for place, patient in enumerate(splits[split]):
                counts[split].update({"patients": 1, "with masks": int(any(pair.mask for pair in pairs[patient]))})
                for pair in pairs[patient]:
                    if split != "train" and not pair.mask:
                        survey.dropped["scans with no mask of validation and test patients"] += 1
                        continue
                    stack, is_cut_off = _preprocess(survey, pair, view, axes, is_scored=split != "train")
                    writer.add(split, {**vars(stack), "patient": np.array([place])})
                    frames, slices = stack.frames.shape[:2]
                    added = {"scans": 1, "labelled slices": len(stack.labelled) * slices, "all slices": frames * slices}
                    counts[split].update(added)
                    cut_off += is_cut_off
                    progress("scans written", sum(count["scans"] for count in counts.values()))

        classes = survey.description.class_names(survey.labels)
        is_simulated = any(pair.outline.is_simulated for pair in survey.pairs.values())
        return writer.finish(
            name=name + "-simulated" * is_simulated,
            kind=KIND,
            settings={
                "source": KIND,
                "credit": "Simulated phantoms" if is_simulated else "the user's own scans",
                "split_seed": SPLIT_SEED,
                "view": view.stored(),
                "axes": axes,
                "classes": classes,
                "channel": channel,
                "channels": survey.description.channels,
            },
            scaling={},  # each volume has its own
            counts={split: dict(count) for split, count in counts.items()},
            dropped=dict(sorted((+survey.dropped).items())),
            splits=splits,
            notes=[
                *_view_notes(survey, view, classes, cut_off, counts["train"]["all slices"]),
                *_file_notes(survey, axes),
                *_cohort_notes(survey, cohort, bool(table or patients)),
            ],
            fingerprints=cohort.fingerprints(),
        )


def _preprocess(survey: Survey, pair: Pair, view: View, axes: str, is_scored: bool) -> tuple[Stack, bool]:
    """Also whether the view leaves out part of a mask."""
    image = pair.image.read().along(axes)
    volumes = survey.frames(image)
    masks = (pair.mask.read_on(image).frames() if pair.mask else volumes[:0]).astype(view.label_type)
    # In a series, an empty frame is one that nobody labelled. A lone volume's empty mask says that nothing is there.
    labelled = np.flatnonzero(masks.any(axis=(1, 2, 3)) | (len(masks) == 1))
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


def _view_notes(survey: Survey, view: View, classes: list[str], cut_off: int, slices: int) -> Iterator[str]:
    yield "Classes: " + ", ".join(f"{label} {name}" for label, name in zip(view.labels, classes, strict=True)) + "."
    width = view.pixel_mm * view.field
    yield f"A model sees each slice's central {width:g} mm, as {view.field} pixels of {view.pixel_mm:.3g} mm."
    if cut_off:
        yield f"{cut_off:,} masks reach beyond that. A larger --field-mm takes them in."
    if (gigabytes := 3 * slices * view.field**2 / 1e9) > 2:
        yield f"Training holds up to {gigabytes:.0f} GB of slices in memory. Twice the --pixel-mm takes a quarter."


def _file_notes(survey: Survey, axes: str) -> Iterator[str]:
    if survey.dropped[NOT_NIFTI]:
        yield CONVERTERS
    if survey.description.channels > 1:
        yield f"Of {survey.description.channels} channels, only number {survey.channel} is used. See --channel."
    turns = [(pair.outline.axes, pair.outline.along(axes).axes) for pair in survey.pairs.values()]
    if turned := sum(before != after for before, after in turns):
        yield f"{turned:,} scans were turned to {axes}, the axes of most training scans."
    if axes and (others := sum(after != axes for _, after in turns)):
        yield f"{others:,} scans stay as they are stored: they have no affine, or thick slices in another plane."


def _cohort_notes(survey: Survey, cohort: Cohort, is_listed: bool) -> Iterator[str]:
    if not is_listed:
        patients = len(cohort.pairs) + cohort.joined
        yield f"By their names, {len(survey.pairs):,} scans are of {patients:,} patients. If not, give --patients."
    if cohort.joined:
        yield f"{cohort.joined:,} patients share a volume with another, and were joined with that one."
    if cohort.has_given_test:
        yield "The test split is the patients of the test folder."
    if negative := sum(pair.labels == {0} for pair in survey.pairs.values()):
        yield f"{negative:,} volumes have an empty mask, which says that nothing is there. Delete any that is a blank."
    if survey.predicted:
        yield f"{survey.predicted:,} masks were predicted by a model. A score on them measures agreement with it."
