"""The general table: each stay's outcome, age and sex."""

from collections import Counter
from itertools import islice
from pathlib import Path

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.hirid.parts import GENERAL, IMPUTED, MERGED, OBSERVATIONS, PHARMA
from medsweep_datasets.icu.outcome import Outcome
from medsweep_datasets.icu.source import StayFacts, add_deaths, whole_number_ids
from medsweep_datasets.icu.static import StaticValues
from medsweep_datasets.raw.cells import MISSING, refuse_cell, written_cells
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.raw.tables import read_table

SIMULATED_COLUMN = "simulated"

_WHOLE_TABLE = FileSearch(
    r"general_table\.(csv|parquet)", "|".join(table.folder for table in (IMPUTED, MERGED, OBSERVATIONS, PHARMA))
)


def read_facts(root: Path) -> StayFacts:
    files = _files(root)
    if not files:
        raise InputError(
            f"No general_table.csv under {root}. It holds HiRID's outcomes and comes in "
            "reference_data.tar.gz: name a folder that holds both that and one stage's files."
        )
    died = dict[str, float]()
    for file in files:
        table = read_table(
            file, numbers=["patientid"], text=["discharge_status", SIMULATED_COLUMN], optional=[SIMULATED_COLUMN]
        )
        status = table["discharge_status"].str.lower()
        known = status.isin(["alive", "dead"])
        if (wrong := ~known & ~status.isin(MISSING)).any():
            refuse_cell(file, table["discharge_status"], wrong, "is not alive, dead or empty")
        add_deaths(died, file, table["patientid"][known], status[known] == "dead")
    return StayFacts(Outcome("death in the ICU"), died, SIMULATED_COLUMN in table, static=_static_in(files))


def read_static(root: Path) -> StaticValues:
    return _static_in(_files(root))


def _files(root: Path) -> list[RawFile]:
    return [*islice(_WHOLE_TABLE.under(root), 1)] or [*GENERAL.under(root, Counter())]


def _static_in(files: list[RawFile]) -> StaticValues:
    static = {name: dict[str, float | str]() for name in ("age", "sex")}
    for file in files:
        table = read_table(file, numbers=["patientid", "age"], text=["sex"], optional=[*static])
        for name in static.keys() & table.keys():
            values = table[name].dropna() if name == "age" else written_cells(table[name]).str.lower()
            stays = whole_number_ids(file, table["patientid"][values.index]).astype(str).tolist()
            static[name].update(zip(stays, values, strict=True))
    return {name: values for name, values in static.items() if values}
