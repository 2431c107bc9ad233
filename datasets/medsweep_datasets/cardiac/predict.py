"""`medsweep predict` for a cardiac model: NIfTI in; masks, indices.csv and syntheses out."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.cardiac.cases import Case, case_of
from medsweep_datasets.cardiac.indices import volumes_of
from medsweep_datasets.cardiac.info import INFO_FILE, Info
from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.scans.masking import IMAGES, each_image, write_masks
from medsweep_datasets.scans.nifti import Scan, read_scan
from medsweep_datasets.scans.pictures import save_gif

SYNTHESIS_FRAMES = 10

_INFOS = FileSearch(re.escape(INFO_FILE))


def predict(
    model: Any,
    raw: Path,
    out: Path,
    progress: Callable[[str, int], None],
    synthesise: bool = False,
    pathology: str | None = None,
) -> list[str]:
    """`model` is a registered model's wrapper. Returns what to tell the user."""
    if synthesise and not model.can_synthesise:
        raise InputError("--synthesise needs an SDTNet model: this one has no temporal transformer.")
    beside = raw.parent / "Info.cfg"
    info_files = _INFOS.under(beside if raw.is_file() and IMAGES.wants(raw.name) and beside.exists() else raw)
    infos = {PurePosixPath(file.path).parent: Info.of(file) for file in info_files}
    cases: dict[str, Case] = {}
    synthesised: set[str] = set()

    def segment(file: RawFile, stem: PurePosixPath) -> None:
        name, case, first_frame = case_of(file.name, stem, infos.get(PurePosixPath(file.path).parent))
        case, scan = cases.get(name, case), read_scan(file)
        if case.info:
            case.info.ed_and_es(frames=scan.voxels.shape[3] if scan.voxels.ndim == 4 else None)
        masks = write_masks(model, scan, scan.frames(), out / stem)
        case.volumes |= {number: volumes_of(mask, scan.spacing) for number, mask in enumerate(masks, first_frame)}
        cases[name] = case
        ed = dict(enumerate(scan.frames(), first_frame)).get(case.ed_and_es()[0] or 0)
        if synthesise and ed is not None and name not in synthesised:
            group = pathology or (case.info.text("Group") if case.info and case.info.has("Group") else None)
            _synthesise(model, scan, ed, group, out / stem)
            synthesised.add(name)

    faults = each_image(raw, segment, progress)
    if synthesise and not (synthesised or faults):
        faults.append(f"There is no ED volume to synthesise from under {raw}.")

    lines = _write_indices(cases, out / "indices.csv") if cases else []
    lines += [f"Synthesised {len(synthesised):,} contractions, as NIfTI and GIF"] * bool(synthesised)
    if faults:
        raise InputError("\n".join(faults + lines))
    return lines


def _write_indices(cases: dict[str, Case], path: Path) -> list[str]:
    table = pd.DataFrame([{"case": name, **case.row()} for name, case in cases.items()])
    table = table.astype({"ed_frame": "Int64", "es_frame": "Int64"}).round(2)
    path.write_text(to_spreadsheet_csv(table), encoding="utf-8")
    noted = (table["note"] != "").sum()
    lines = [f"Wrote the masks of {len(cases):,} cases, and their indices to {path}"]
    return lines + [f"Read its column `note` for {noted:,} of them."] * bool(noted)


def _synthesise(model: Any, scan: Scan, ed: np.ndarray, pathology: str | None, out: Path) -> None:
    with blaming(scan.path):
        beat = model.synthesise(ed, scan.spacing, np.linspace(0, 1, SYNTHESIS_FRAMES), pathology)
    scan.save_beside(beat["image"], Path(f"{out}_synthesis.nii.gz"))
    scan.save_beside(beat["mask"], Path(f"{out}_synthesis_mask.nii.gz"))
    save_gif(beat["image"], beat["mask"], Path(f"{out}_synthesis.gif"))
