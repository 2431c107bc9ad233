"""`medsweep predict` for a registered segmenter: NIfTI in; masks, indices.csv and syntheses out."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.cardiac.cases import Case, case_of
from medsweep_datasets.cardiac.indices import volumes_of
from medsweep_datasets.cardiac.info import INFO_FILE, Info
from medsweep_datasets.cardiac.nifti import Scan, read_scan
from medsweep_datasets.cardiac.pictures import save_gif
from medsweep_datasets.errors import InputError, blaming
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.raw.files import FileSearch, RawFile

SYNTHESIS_FRAMES = 10

# Not masks, and not our own results, which may lie in the same folder.
_IMAGES = FileSearch(r"(?!.*_(gt|mask|synthesis)\.nii).*\.nii(\.gz)?")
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
    root = raw if raw.is_dir() else raw.parent
    info_root = root / "Info.cfg" if _IMAGES.wants(raw.name) and (root / "Info.cfg").exists() else raw
    infos = {PurePosixPath(file.path).parent: Info.of(file) for file in _INFOS.under(info_root)}
    cases: dict[str, Case] = {}
    done: set[PurePosixPath] = set()
    synthesised: set[str] = set()
    faults = []
    for file in _IMAGES.under(raw):
        stem = _stem(file, root)
        if stem in done:  # .nii beside .nii.gz
            continue
        done.add(stem)
        name, case, first_frame = case_of(file.name, stem, infos.get(PurePosixPath(file.path).parent))
        case = cases.get(name, case)
        try:
            scan = read_scan(file)
            frames = _segment(model, scan, case, first_frame, out / stem)
            cases[name] = case
            ed = frames.get(case.ed_and_es()[0] or 0)
            if synthesise and ed is not None and name not in synthesised:
                group = pathology or (case.info.text("Group") if case.info and case.info.has("Group") else None)
                _synthesise(model, scan, ed, group, out / stem)
                synthesised.add(name)
        except InputError as error:  # one bad file must not cost the others' results
            faults.append(str(error))
        progress("files segmented", len(done))
    if not done:
        raise InputError(f"No .nii or .nii.gz image under {raw}. Names that end in _gt or _mask are taken for masks.")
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


def _stem(file: RawFile, root: Path) -> PurePosixPath:
    """Its place under the output folder, which an archive's member must not leave."""
    parts = PurePosixPath(re.sub(r"(?i)\.nii(\.gz)?$", "", file.path)).relative_to(root.as_posix()).parts
    return PurePosixPath(*(part for part in parts if part != ".."))


def _segment(model: Any, scan: Scan, case: Case, first_frame: int, out: Path) -> dict[int, np.ndarray]:
    """Writes the mask, notes the volumes in `case`, and returns the scan's frames by number."""
    if scan.spacing[:2].max() > 2 * scan.spacing[2]:
        raise InputError(f"{scan.path} has voxels of {scan.spacing} mm. Its slices must lie along the third axis.")
    if case.info:
        case.info.ed_and_es(frames=scan.voxels.shape[3] if scan.voxels.ndim == 4 else None)
    volumes = np.moveaxis(scan.voxels.reshape(*scan.voxels.shape[:3], -1), 3, 0)
    with blaming(scan.path):
        masks = [model.predict({"image": volume, "spacing": scan.spacing})["mask"] for volume in volumes]
    scan.save_beside(np.stack(masks, axis=-1).reshape(scan.voxels.shape), Path(f"{out}_mask.nii.gz"))
    case.volumes |= {number: volumes_of(mask, scan.spacing) for number, mask in enumerate(masks, first_frame)}
    return dict(enumerate(volumes, first_frame))


def _synthesise(model: Any, scan: Scan, ed: np.ndarray, pathology: str | None, out: Path) -> None:
    with blaming(scan.path):
        beat = model.synthesise(ed, scan.spacing, np.linspace(0, 1, SYNTHESIS_FRAMES), pathology)
    scan.save_beside(beat["image"], Path(f"{out}_synthesis.nii.gz"))
    scan.save_beside(beat["mask"], Path(f"{out}_synthesis_mask.nii.gz"))
    save_gif(beat["image"], beat["mask"], Path(f"{out}_synthesis.gif"))
