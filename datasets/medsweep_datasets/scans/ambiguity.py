"""Names that do not settle which scans are one patient's."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from medsweep_datasets.scans.names import before_patient, patient_in, without_split_folders


def ambiguous_pair(scans: Sequence[str]) -> tuple[str, str] | None:
    """Two scans that may or may not be of one patient, if there are any."""
    scans = sorted(scans)
    return next(_one_word_in_two_places(scans), None) or next(_alike_in_part(scans), None)


def _one_word_in_two_places(scans: Sequence[str]) -> Iterator[tuple[str, str]]:
    """siteA_patient1 and siteB_patient1, or patient1 and pat001."""
    first: dict[str, str] = {}
    for scan in scans:
        if before_patient(scan) is not None:
            number = re.sub(r"^(sub_|\D+)0*", "", patient_in(scan))
            other = first.setdefault(number, scan)
            if (before_patient(other), patient_in(other)) != (before_patient(scan), patient_in(scan)):
                yield other, scan


def _alike_in_part(scans: Sequence[str]) -> Iterator[tuple[str, str]]:
    """case03_visit1 and case03_visit2: what some names share, and others lack, may be a patient's id."""
    if all(before_patient(scan) is not None for scan in scans):
        return
    patients = {patient_in(scan): scan for scan in scans}
    sharing: dict[Hashable, list[str]] = defaultdict(list)
    spelt_alike: dict[Hashable, str] = {}
    for patient, scan in patients.items():
        words = re.split("[/_]", without_split_folders(patient))
        parts = tuple(part for word in words for part in _parts(word))
        if (other := spelt_alike.setdefault(parts, scan)) != scan:
            yield other, scan
        for shared in dict.fromkeys([*(parts[:end] for end in range(len(parts), 0, -1)), *words]):
            sharing[shared].append(scan)
    yield from ((alike[0], alike[1]) for alike in sharing.values() if 1 < len(alike) < len(patients))


def _parts(word: str) -> list[str]:
    """p01v2 has four. A word of more numbers than two is taken for a random id, and stays whole."""
    if len(re.findall(r"\d+", word)) > 2:
        return [word]
    return [run.lstrip("0") for run in re.findall(r"\d+|\D+", word)]
