"""Which scans belong to one heart, and which of their frames are ED and ES."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from medsweep_datasets.cardiac.acdc import SCAN_NAME
from medsweep_datasets.cardiac.indices import UNKNOWN_VOLUMES, Volumes, clinical_indices
from medsweep_datasets.cardiac.info import Info
from medsweep_datasets.cardiac.plausibility import index_faults, wall_faults

_NAMED_PHASE = re.compile(r"(?i)(.+)[_-](ed|es)(?:_0000)?")
_FRAME_OF_PHASE = {"ed": 1, "es": 2}
_STRUCTURES = {"lv": "left ventricle", "rv": "right ventricle", "myo": "myocardium"}


@dataclass
class Case:
    """One heart's segmented frames. An index that they cannot give is NaN, and is never taken from other frames."""

    info: Info | None = None
    has_named_phases: bool = False
    volumes: dict[int, Volumes] = field(default_factory=dict)  # by frame number
    unread: int = 0  # files that gave no masks
    doubts: set[str] = field(default_factory=set)  # about its scans

    def ed_and_es(self) -> tuple[int, int] | None:
        """As Info.cfg or the names say. Otherwise the largest and smallest left ventricle, if every frame has one."""
        if self.info:
            return self.info.ed_and_es()
        if self.has_named_phases:
            return _FRAME_OF_PHASE["ed"], _FRAME_OF_PHASE["es"]
        if self.unread or len(self.volumes) < 2 or self._frames_without("lv"):
            return None
        by_size = sorted(self.volumes, key=lambda frame: self.volumes[frame]["lv"])
        return by_size[-1], by_size[0]

    def frame_to_synthesise_from(self) -> int | None:
        """ED. To ask for the synthesis of a lone volume is to say that it is one."""
        if phases := self.ed_and_es():
            return phases[0]
        return 1 if self.volumes.keys() == {1} else None

    def faults(self) -> list[str]:
        """Why the masks give no indices that could be trusted."""
        phases = self.ed_and_es()
        scored = [volumes for frame, volumes in self.volumes.items() if not phases or frame in phases]
        missed = list(self._misses(scored))
        ed, es = self._at_ed_and_es()
        return sorted(self.doubts) + missed or [*wall_faults(ed["myo"], es["myo"]), *index_faults(self._indices())]

    def row(self) -> dict[str, Any]:
        (ed, es), faults = self.ed_and_es() or (None, None), self.faults()
        indices = dict.fromkeys(self._indices(), math.nan) if faults else self._indices()
        return {"ed_frame": ed, "es_frame": es, **indices, "note": "; ".join(dict.fromkeys([*faults, *self._notes()]))}

    def _indices(self) -> dict[str, float]:
        return clinical_indices(*self._at_ed_and_es())

    def _at_ed_and_es(self) -> list[Volumes]:
        return [self.volumes.get(frame, UNKNOWN_VOLUMES) for frame in self.ed_and_es() or (0, 0)]

    def _misses(self, among: Collection[Volumes]) -> Iterator[str]:
        """For each structure that one of these frames lacks, how many of all frames do."""
        for structure, name in _STRUCTURES.items():
            if not all(volumes[structure] for volumes in among):
                yield f"no {name} in {self._frames_without(structure)} of {len(self.volumes)} frames"

    def _frames_without(self, structure: str) -> int:
        return sum(not volumes[structure] for volumes in self.volumes.values())

    def _notes(self) -> Iterator[str]:
        yield from self._misses(self.volumes.values())
        if self.unread:
            yield f"{self.unread} of its files could not be segmented"
        if phases := self.ed_and_es():
            named = zip(("ED", "ES"), phases, strict=True)
            yield from (f"no {phase} frame" for phase, frame in named if frame not in self.volumes)
        elif len(self.volumes) == 1:
            yield "one volume of unknown phase: end its name in _ED or _ES"
        else:
            yield "ED and ES are unknown"


def case_of(file_name: str, stem: PurePosixPath, info: Info | None) -> tuple[str, Case, int]:
    """The name of a file's case, that case if it is new, and the number of the file's first frame."""
    if acdc := SCAN_NAME.fullmatch(file_name.replace("_0000.nii", ".nii")):  # nnU-Net's only channel
        return str(stem.with_name(acdc["patient"])), Case(info), int(acdc["frame"] or 1)
    if phase := _NAMED_PHASE.fullmatch(stem.name):
        return f"{stem.with_name(phase[1])}_ED+ES", Case(has_named_phases=True), _FRAME_OF_PHASE[phase[2].lower()]
    return str(stem), Case(), 1
