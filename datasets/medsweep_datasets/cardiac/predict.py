"""`medsweep predict` for a registered segmenter: NIfTI in; masks, indices.csv and syntheses out."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.cardiac.acdc import SCAN_NAME
from medsweep_datasets.cardiac.indices import UNKNOWN_VOLUMES, Volumes, clinical_indices, volumes_of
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


@dataclass
class _Case:
    """An ACDC patient, or else one file."""

    info: Info | None
    volumes: dict[int, Volumes] = field(default_factory=dict)  # by frame number

    def ed_and_es(self) -> tuple[int, int | None]:
        """As Info.cfg says. Otherwise the largest and the smallest left ventricle; a lone volume is ED."""
        if self.info:
            return self.info.ed_and_es()
        by_size = sorted(self.volumes, key=lambda frame: self.volumes[frame]["lv"])
        return by_size[-1], by_size[0] if len(by_size) > 1 else None

    def row(self) -> dict[str, Any]:
        ed, es = self.ed_and_es()
        indices = clinical_indices(*(self.volumes.get(frame or 0, UNKNOWN_VOLUMES) for frame in (ed, es)))
        return {"ed_frame": ed, "es_frame": es, **indices}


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
    cases: dict[str, _Case] = {}
    done: set[PurePosixPath] = set()
    synthesised: set[str] = set()
    for file in _IMAGES.under(raw):
        stem = _stem(file, root)
        if stem in done:  # .nii beside .nii.gz
            continue
        done.add(stem)
        acdc = SCAN_NAME.fullmatch(file.name)
        name = str(stem.with_name(acdc["patient"]) if acdc else stem)
        case = cases.setdefault(name, _Case(infos.get(PurePosixPath(file.path).parent) if acdc else None))
        scan = read_scan(file)
        frames = _segment(model, scan, case, first_frame=int((acdc and acdc["frame"]) or 1), out=out / stem)
        ed = frames.get(case.ed_and_es()[0])
        if synthesise and ed is not None and name not in synthesised:
            group = pathology or (case.info.text("Group") if case.info and case.info.has("Group") else None)
            _synthesise(model, scan, ed, group, out / stem)
            synthesised.add(name)
        progress("files segmented", len(done))
    if not cases:
        raise InputError(f"No .nii or .nii.gz image under {raw}. Names that end in _gt or _mask are taken for masks.")
    if synthesise and not synthesised:
        raise InputError(f"Masks are in {out}, but there is no ED volume to synthesise from under {raw}.")

    table = pd.DataFrame([{"case": name, **case.row()} for name, case in cases.items()])
    table = table.astype({"es_frame": "Int64"}).round(2)
    (out / "indices.csv").write_text(to_spreadsheet_csv(table), encoding="utf-8")
    lines = [f"Wrote {len(done):,} masks, and the indices of {len(cases):,} cases to {out / 'indices.csv'}"]
    return lines + [f"Synthesised {len(synthesised):,} contractions, as NIfTI and GIF"] * synthesise


def _stem(file: RawFile, root: Path) -> PurePosixPath:
    """Its place under the output folder, which an archive's member must not leave."""
    parts = PurePosixPath(re.sub(r"(?i)\.nii(\.gz)?$", "", file.path)).relative_to(root.as_posix()).parts
    return PurePosixPath(*(part for part in parts if part != ".."))


def _segment(model: Any, scan: Scan, case: _Case, first_frame: int, out: Path) -> dict[int, np.ndarray]:
    """Writes the mask, notes the volumes in `case`, and returns the scan's frames by number."""
    if scan.spacing[:2].max() > 2 * scan.spacing[2]:
        raise InputError(f"{scan.path} has voxels of {scan.spacing} mm. Its slices must lie along the third axis.")
    if case.info and scan.voxels.ndim == 4:
        case.info.ed_and_es(frames=scan.voxels.shape[3])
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
