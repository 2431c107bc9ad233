"""Which scans belong to one heart, and which of their frames are ED and ES."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from medsweep_datasets.cardiac.acdc import SCAN_NAME
from medsweep_datasets.cardiac.indices import UNKNOWN_VOLUMES, Volumes, clinical_indices
from medsweep_datasets.cardiac.info import Info

_NAMED_PHASE = re.compile(r"(?i)(.+)[_-](ed|es)")
_FRAME_OF_PHASE = {"ed": 1, "es": 2}


@dataclass
class Case:
    info: Info | None = None
    has_named_phases: bool = False
    volumes: dict[int, Volumes] = field(default_factory=dict)  # by frame number

    def ed_and_es(self) -> tuple[int | None, int | None]:
        """As Info.cfg or the names say. Otherwise the largest and the smallest left ventricle that was found."""
        if self.info:
            return self.info.ed_and_es()
        if self.has_named_phases:
            return _FRAME_OF_PHASE["ed"], _FRAME_OF_PHASE["es"]
        by_size = sorted(self.volumes.keys() - self._empty(), key=lambda frame: self.volumes[frame]["lv"])
        return by_size[-1] if by_size else None, by_size[0] if len(by_size) > 1 else None

    def row(self) -> dict[str, Any]:
        ed, es = self.ed_and_es()
        sound = {frame: volumes for frame, volumes in self.volumes.items() if frame not in self._empty()}
        indices = clinical_indices(*(sound.get(frame or 0, UNKNOWN_VOLUMES) for frame in (ed, es)))
        notes = [f"no left ventricle in {len(self._empty())} of {len(self.volumes)} frames"] * bool(self._empty())
        notes += ["one volume, taken for ED"] * (ed is not None and es is None)
        return {"ed_frame": ed, "es_frame": es, **indices, "note": "; ".join(notes)}

    def _empty(self) -> set[int]:
        """A failed segmentation, which would pass for an ejection fraction of 100%."""
        return {frame for frame, volumes in self.volumes.items() if not volumes["lv"]}


def case_of(file_name: str, stem: PurePosixPath, info: Info | None) -> tuple[str, Case, int]:
    """The name of a file's case, that case if it is new, and the number of the file's first frame."""
    if acdc := SCAN_NAME.fullmatch(file_name):
        return str(stem.with_name(acdc["patient"])), Case(info), int(acdc["frame"] or 1)
    if phase := _NAMED_PHASE.fullmatch(stem.name):
        return f"{stem.with_name(phase[1])}_ED+ES", Case(has_named_phases=True), _FRAME_OF_PHASE[phase[2].lower()]
    return str(stem), Case(), 1
