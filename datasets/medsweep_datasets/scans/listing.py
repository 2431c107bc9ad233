"""A table of files, which serves any folder layout: a row for each scan, with its mask and its patient."""

import re
from dataclasses import replace
from os.path import commonpath, normpath
from pathlib import Path

import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.files import DiskFile, FileSearch
from medsweep_datasets.raw.tables import columns_among, read_table
from medsweep_datasets.scans.description import DESCRIPTION_FILE
from medsweep_datasets.scans.names import NIFTI, Name
from medsweep_datasets.scans.nifti import CONVERTERS
from medsweep_datasets.scans.patients import patient_ids
from medsweep_datasets.scans.sources import MaskParts, Source, Sources

_NIFTI_FILE = FileSearch(f".*{NIFTI}")
_TABLE_NAME = re.compile(r"(?i).*\.(csv|tsv|txt|xlsx|parquet)(\.gz)?")


def table_of_files(raw: Path, patients: Path | None) -> Path | None:
    """`raw` itself if it is a table, or else a table of patients that lists masks too."""
    if raw.is_file() and _TABLE_NAME.fullmatch(raw.name):
        if patients:
            raise InputError(f"{raw} names each scan's patient itself. Leave out --patients.")
        return raw
    return patients if patients and patients.is_file() and columns_among(DiskFile(patients), ["mask"]) else None


def listed_sources(path: Path, folder: Path, accept_predicted: bool) -> Sources:
    """The table's paths are absolute, or relative to `folder`."""
    file, found = DiskFile(path), Sources(accept_predicted)
    table = _checked_rows(file, folder)
    if (folder / DESCRIPTION_FILE).is_file():
        found.describe(next(FileSearch(DESCRIPTION_FILE).under(folder / DESCRIPTION_FILE)))
    if classes := _classes(file, table):
        found.description = replace(found.description, path=file.path, names=dict(enumerate(classes, 1)))

    def admit(listed: str) -> Source | None:
        return found.admit(next(_NIFTI_FILE.under(Path(listed))), Path(listed))

    shared = commonpath([str(Path(scan).parent) for scan in table["scan"]])
    for scan, rows in table.groupby("scan"):
        if not (image := admit(str(scan))):
            continue
        # Its name as a folder's walk gives it, which shows a test folder, and then what makes it unique.
        relative = Path(str(scan)).relative_to(shared).as_posix()
        name = f"{Name.of(relative).scan} {relative.replace('/', ' ')}"
        found.images[name], found.patients[name] = [image], rows["patient"].iloc[0]
        listed = rows[rows["mask"] != ""].sort_values("class")["mask"]
        masks = tuple(filter(None, map(admit, listed)))
        if masks and len(masks) == len(listed):
            whole = MaskParts(masks[0].path, masks[0].copy, any(mask.is_predicted for mask in masks), masks)
            found.masks[name] = [whole if classes else masks[0]]
    return found


def _checked_rows(file: DiskFile, folder: Path) -> pd.DataFrame:
    table = read_table(file, text=["scan", "mask", "patient", "class"], optional=["class"])
    if table.empty:
        raise InputError(f"{file.path} lists no scan.")

    def refuse(column: str, wrong: pd.Series, fault: str) -> None:
        if wrong.any():
            refuse_cell(file, table[column], wrong, fault, is_id=True)

    table["mask"] = table["mask"].mask(table["mask"].str.fullmatch(r"(?i)n/?a|nan|none|null|-"), "")
    refuse("scan", table["scan"] == "", "cannot name a scan")
    refuse("patient", table["patient"] == "", "cannot name a patient")
    for column in ("scan", "mask"):
        is_given = table[column] != ""
        refuse(column, is_given & ~table[column].map(_NIFTI_FILE.wants), f"is no .nii or .nii.gz. {CONVERTERS[:-1]}")
        table[column] = table[column].map(lambda cell: cell and normpath(folder.absolute() / cell.replace("\\", "/")))
        refuse(column, is_given & ~table[column].map(lambda cell: Path(cell).is_file()), f"names no file in {folder}")
    table["patient"] = patient_ids(table["patient"])
    refuse("scan", table["patient"] != table.groupby("scan")["patient"].transform("first"), "has two patients")
    refuse("mask", table["mask"].isin(table["scan"]), "is listed as a scan too")
    owners = table.groupby("mask")["patient"].transform("first")
    refuse("mask", (table["mask"] != "") & (table["patient"] != owners), "is another patient's mask too")
    table = table.drop_duplicates()
    if "class" not in table:
        has_parts = table[table["mask"] != ""]["scan"].duplicated().any()
        table["class"] = table["mask"].map(lambda mask: re.sub(f"(?i){NIFTI}$", "", Path(mask).name) * int(has_parts))
    return table.assign(**{"class": table["class"].str.casefold()})


def _classes(file: DiskFile, table: pd.DataFrame) -> list[str]:
    """None, unless each class has a file of its own."""
    masked = table[table["mask"] != ""]
    classes = sorted(set(masked["class"]))
    if classes == [""] and not masked["scan"].duplicated().any():
        return []
    is_complete = masked.groupby("scan")["class"].transform(lambda own: sorted(own) == classes and "" not in classes)
    if not is_complete.all():
        fault = (
            "is of a scan without exactly one file for each class. A class is named in the column `class`, or else by "
            "its file's name. Give a scan that lacks a class an empty mask for it, and rename a column "
            "`class` that means something else"
        )
        refuse_cell(file, masked["mask"], ~is_complete.astype(bool), fault, is_id=True)
    return classes
