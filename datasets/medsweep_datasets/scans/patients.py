"""Which scans belong to one patient, and so share a split."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.files import DiskFile
from medsweep_datasets.raw.tables import read_table
from medsweep_datasets.scans.ambiguity import ambiguous_pair
from medsweep_datasets.scans.names import Name, patient_in, pattern_of, short_names

_TABLE = """\
Add --patients patients.csv, a table with a row for each image. `scan` is its file's name, with its folders if \
another file has that name, and `patient` is any id:

scan,patient
first.nii.gz,A
second.nii.gz,A
third.nii.gz,B

If each scan is of another patient, give each row another id."""


def patients_of(scans: Sequence[str], copies: Collection[str], table: Path | None) -> dict[str, str]:
    """Each scan's patient, by the table or else by its name. `copies` are left out of the data, so need no row."""
    if table:
        return _listed(table, scans, copies)
    if pair := ambiguous_pair(scans):
        patterns = " and ".join(dict.fromkeys(pattern_of(scan, scans) for scan in pair))
        raise InputError(
            f"The names do not say which scans are one patient's: two that are named like {patterns} may or may not "
            f"be. (# stands for a number and * for a word, since names may be ids.)\n{_TABLE}"
        )
    short = short_names(scans)
    # A folder may name the patient where the file does not.
    ids = {patient_in(scan): patient_in(short[scan] if patient_in(scan) == scan else scan) for scan in scans}
    return {scan: ids.get(patient_in(scan), patient_in(scan)) for scan in (*scans, *copies)}


def patient_ids(cells: pd.Series) -> pd.Series:
    """One spelling for each. A column of numbers may write 7 as 7.0."""
    return cells.str.casefold().str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def scans_by_patient(scans: Sequence[str], patients: Mapping[str, str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for scan in sorted(scans, key=short_names(scans).__getitem__):
        grouped[patients[scan]].append(scan)
    return dict(grouped)


def _listed(path: Path, scans: Sequence[str], copies: Collection[str]) -> dict[str, str]:
    if not path.is_file():
        raise InputError(f"--patients takes a table with the columns scan and patient, and {path} is not a file.")
    table = read_table(file := DiskFile(path), text=["scan", "patient"])
    names, patients = table["scan"].map(lambda written: Name.of(written).scan), patient_ids(table["patient"])
    for column, wrong, fault in (
        ("patient", patients == "", "cannot name a patient"),
        ("scan", patients != patients.groupby(names).transform("first"), "is listed with two patients"),
    ):
        if wrong.any():
            refuse_cell(file, table[column], wrong, fault, is_id=True)
    listed = dict(zip(names, patients, strict=True))
    listed = {name.removesuffix("_0000"): patient for name, patient in listed.items()} | listed
    # A row may give more of a file's folders than its name here has, or fewer. The closest row counts.
    longer = {ending: listed[name] for name in sorted(listed, key=len, reverse=True) for ending in _endings(name)}
    found = {}
    for scan in (*scans, *copies):
        if patient := longer.get(scan) or next(filter(None, map(listed.get, _endings(scan))), None):
            found[scan] = patient
    if missing := sorted(set(scans) - found.keys()):
        raise InputError(
            f"{path} has no row for {len(missing):,} of the {len(scans):,} scans, and must list them all. The first is "
            f"number {sorted(scans).index(missing[0]) + 1:,} in alphabetical order, and is named like "
            f"{pattern_of(missing[0], scans)}."
        )
    return found


def _endings(name: str) -> list[str]:
    """The name, and then without each of its folders in turn."""
    return [name.split("/", depth)[-1] for depth in range(name.count("/") + 1)]
