"""Which scans belong to one patient, and so share a split."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.files import DiskFile
from medsweep_datasets.raw.tables import read_table
from medsweep_datasets.scans.names import Name, patient_in, short_names


def scans_by_patient(scans: Sequence[str], table: Path | None) -> dict[str, list[str]]:
    short = short_names(scans)
    if table:
        patients = _listed(table, scans)
    else:
        # A folder may name the patient where the file does not.
        patients = {scan: patient_in(short[scan] if patient_in(scan) == scan else scan) for scan in scans}
    grouped = defaultdict(list)
    for scan in sorted(scans, key=short.__getitem__):
        grouped[patients[scan]].append(scan)
    return grouped


def _listed(path: Path, scans: Sequence[str]) -> dict[str, str]:
    if not path.is_file():
        raise InputError(f"--patients takes a table with the columns scan and patient, and {path} is not a file.")
    table = read_table(file := DiskFile(path), text=["scan", "patient"])
    names, patients = table["scan"].map(lambda written: Name.of(written).scan), table["patient"].str.casefold()
    for column, wrong, fault in (
        ("patient", patients == "", "cannot name a patient"),
        ("scan", patients != patients.groupby(names).transform("first"), "is listed with two patients"),
    ):
        if wrong.any():
            refuse_cell(file, table[column], wrong, fault, is_id=True)
    listed = dict(zip(names, patients, strict=True))
    listed = {name.removesuffix("_0000"): patient for name, patient in listed.items()} | listed
    found = {}
    for scan in scans:
        endings = (scan.split("/", depth)[-1] for depth in range(scan.count("/") + 1))
        if (ending := next((ending for ending in endings if ending in listed), None)) is None:
            raise InputError(f"{path} has no row for the scan {scan}. It must list every scan.")
        found[scan] = listed[ending]
    return found
