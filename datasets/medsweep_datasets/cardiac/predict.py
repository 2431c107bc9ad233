"""`medsweep predict` for a cardiac model: NIfTI in; masks, indices.csv and syntheses out."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from medsweep_datasets.cardiac.cases import Case, case_of
from medsweep_datasets.cardiac.indices import volumes_of
from medsweep_datasets.cardiac.info import INFO_FILE, Info
from medsweep_datasets.cardiac.plausibility import USUAL_SPACING, coverage_faults, spacing_fault
from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.outputs import Output
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.reader import Progress
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.scans.masking import IMAGES, MaskingRun, Result
from medsweep_datasets.scans.nifti import SYNTHESISED_MARK, Scan, read_scan
from medsweep_datasets.scans.pictures import save_gif

SYNTHESIS_FRAMES = 10
INDICES_FILE = "indices.csv"

_INFOS = FileSearch(re.escape(INFO_FILE))


def predict(
    model: RegisteredModel,
    raw: Path,
    output: Output,
    progress: Progress,
    synthesise: bool = False,
    pathology: str | None = None,
) -> list[str]:
    """Returns what to tell the user."""
    if synthesise and not model.can_synthesise:
        raise InputError("--synthesise needs an SDTNet model: this one has no temporal transformer.")
    run, indices_path = MaskingRun(model, output), output.stage(INDICES_FILE)
    beside = raw.parent / "Info.cfg"
    info_files = _INFOS.under(beside if raw.is_file() and IMAGES.wants(raw.name) and beside.exists() else raw)
    infos = {PurePosixPath(file.path).parent: Info.of(file) for file in info_files}
    cases: dict[str, Case] = {}
    spacings: dict[str, np.ndarray] = {}
    synthesised: set[str] = set()

    def segment(file: RawFile, stem: PurePosixPath) -> Iterator[Result]:
        name, case, first_frame = case_of(file.name, stem, infos.get(PurePosixPath(file.path).parent))
        case = cases.setdefault(name, case)
        case.unread += 1
        scan = read_scan(file)
        if case.info:
            case.info.ed_and_es(frames=scan.voxels.shape[3] if scan.voxels.ndim == 4 else None)
        if fault := spacing_fault(scan, model.settings):
            case.doubts.add(fault)
            if model.settings["pixel_range_mm"]:  # a model without one takes any spacing
                scan = replace(scan, spacing=USUAL_SPACING)
        with blaming(scan.path):
            frames = scan.frames()
        masks, mask_file = run.masks_of(scan, frames, stem, is_measured=not fault)
        if any(run.is_cut(scan, mask) for mask in masks):
            case.doubts.add("the heart reaches the edge of what the model sees")
        case.doubts.update(*map(coverage_faults, frames, masks))
        if not np.allclose(spacings.setdefault(name, scan.spacing), scan.spacing, rtol=0.01):
            case.doubts.add("its files differ in spacing")
        case.volumes |= {number: volumes_of(mask, scan.spacing) for number, mask in enumerate(masks, first_frame)}
        case.unread -= 1
        yield mask_file
        ed = dict(enumerate(frames, first_frame)).get(case.frame_to_synthesise_from() or 0)
        if synthesise and ed is not None and name not in synthesised:
            group = pathology or (case.info.text("Group") if case.info and case.info.has("Group") else None)
            yield from _synthesise(model, scan, ed, group, stem)
            synthesised.add(name)

    run.each_image(raw, segment, progress)
    if synthesise and not (synthesised or run.faults):
        run.faults.append(f"There is no ED volume to synthesise from under {raw}.")

    for name, case in cases.items():
        if faults := case.faults():
            run.doubt(f"{name} has its masks, but no indices: {'; '.join(faults)}.")

    lines = []
    if rows := [{"case": name, **case.row()} for name, case in cases.items() if case.volumes]:
        table = pd.DataFrame(rows).astype({"ed_frame": "Int64", "es_frame": "Int64"}).round(2)
        indices_path.write_text(to_spreadsheet_csv(table), encoding="utf-8")
        lines.append(f"Wrote the indices of {len(rows):,} cases to {output.folder / INDICES_FILE}")
        if noted := (table["note"] != "").sum():
            lines.append(f"Read its column `note` for {noted:,} of them.")
    if synthesised:
        lines.append(f"Synthesised {len(synthesised):,} contractions, as NIfTI and GIF")
    return run.finish(lines)


def _synthesise(
    model: RegisteredModel, scan: Scan, ed: np.ndarray, pathology: str | None, stem: PurePosixPath
) -> Iterator[Result]:
    with blaming(scan.path):
        beat = model.synthesise(ed, scan.spacing, np.linspace(0, 1, SYNTHESIS_FRAMES).tolist(), pathology)
    yield f"{stem}_synthesis.nii.gz", partial(scan.save_beside, beat["image"], SYNTHESISED_MARK)
    yield f"{stem}_synthesis_mask.nii.gz", partial(scan.save_beside, beat["mask"], SYNTHESISED_MARK)
    yield f"{stem}_synthesis.gif", partial(save_gif, beat["image"], beat["mask"])
