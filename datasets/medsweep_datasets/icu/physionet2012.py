"""The PhysioNet/CinC Challenge 2012: one file a stay, with the first 48 hours of 37 variables."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.outcome import Outcome
from medsweep_datasets.icu.preprocessing import Grid, Variable
from medsweep_datasets.icu.source import IcuSource, RawStay, StayFacts, add_deaths
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.raw.tables import read_table

HOURS = 48

# The ranges are wide on purpose: they drop typing slips and detached sensors, not sick patients.
GRID = Grid(
    variables=(
        Variable("Albumin", "g/dL", 0.3, 10),
        Variable("ALP", "IU/L", 1, 20_000, "log"),
        Variable("ALT", "IU/L", 0.5, 50_000, "log"),
        Variable("AST", "IU/L", 0.5, 50_000, "log"),
        Variable("Bilirubin", "mg/dL", 0, 100, "log"),
        Variable("BUN", "mg/dL", 0.5, 400, "log"),
        Variable("Cholesterol", "mg/dL", 10, 2_000),
        Variable("Creatinine", "mg/dL", 0.05, 50, "log"),
        Variable("DiasABP", "mmHg", 5, 300),
        Variable("FiO2", "fraction", 0.2, 1),
        Variable("GCS", "score", 3, 15),
        Variable("Glucose", "mg/dL", 5, 3_000, "log"),
        Variable("HCO3", "mmol/L", 1, 70),
        Variable("HCT", "%", 3, 80),
        Variable("HR", "/min", 5, 350),
        Variable("K", "mEq/L", 1, 15),
        Variable("Lactate", "mmol/L", 0.1, 50, "log"),
        Variable("MAP", "mmHg", 5, 300),
        Variable("MechVent", "1 if ventilated", 0, 1, "none"),
        Variable("Mg", "mmol/L", 0.1, 15),
        Variable("Na", "mEq/L", 80, 200),
        Variable("NIDiasABP", "mmHg", 5, 300),
        Variable("NIMAP", "mmHg", 5, 300),
        Variable("NISysABP", "mmHg", 10, 350),
        Variable("PaCO2", "mmHg", 5, 250),
        Variable("PaO2", "mmHg", 10, 800, "log"),
        Variable("pH", "pH", 6.3, 8),
        Variable("Platelets", "cells/nL", 1, 3_000, "log"),
        Variable("RespRate", "/min", 1, 120),
        Variable("SaO2", "%", 10, 100),
        Variable("SysABP", "mmHg", 10, 350),
        Variable("Temp", "°C", 20, 45),
        Variable("TroponinI", "µg/L", 0, 1_000, "log"),
        Variable("TroponinT", "µg/L", 0, 100, "log"),
        Variable("Urine", "mL", 0, 12_000, "log"),
        Variable("WBC", "cells/nL", 0, 1_000, "log"),
        Variable("Weight", "kg", 15, 500),
    ),
    step_minutes=60,
    closed="right",  # 48:00 belongs to the last hour
    min_steps=HOURS,
)

# Model-labelled: a language model grouped these by organ system, and no clinician has reviewed them.
CONCEPTS = {
    "cardiovascular": ("HR", "SysABP", "DiasABP", "MAP", "NISysABP", "NIDiasABP", "NIMAP"),
    "heart injury": ("TroponinI", "TroponinT"),
    "lungs": ("FiO2", "MechVent", "PaO2", "SaO2", "RespRate"),
    "acid-base": ("pH", "HCO3", "PaCO2", "Lactate"),
    "consciousness": ("GCS",),
    "glucose": ("Glucose",),
    "kidneys": ("BUN", "Creatinine", "Urine"),
    "liver": ("ALP", "ALT", "AST", "Bilirubin"),
    "electrolytes": ("Na", "K", "Mg"),
    "blood counts": ("HCT", "Platelets"),
    "inflammation": ("WBC", "Temp"),
    "nutrition": ("Albumin", "Cholesterol", "Weight"),
}

_COLUMN_OF = {name.lower(): column for column, name in enumerate(GRID.names)}
_RANGES = {"age": (0, 120), "height": (100, 250)}  # years and cm
_CATEGORIES = {
    "gender": {0: "female", 1: "male"},
    "icutype": {1: "coronary care", 2: "cardiac surgery recovery", 3: "medical", 4: "surgical"},
}
_DESCRIPTORS = {"recordid", *_RANGES, *_CATEGORIES}
_NOT_RECORDED = -1
_TIME = re.compile(r"(\d{1,4}):([0-5]\d)(?::00)?")
_OUTCOME_TABLES = FileSearch(r"outcomes-\w+\.(txt|csv)")
_RECORDS = FileSearch(r"\d+\.(txt|csv)")


def read_facts(root: Path) -> StayFacts:
    died: dict[str, float] = {}
    for file in _OUTCOME_TABLES.under(root):
        table = read_table(file, numbers=["RecordID", "In-hospital_death"])
        deaths = table["In-hospital_death"]
        if (wrong := ~deaths.isin([0, 1])).any():
            refuse_cell(file, deaths, wrong, "is not 0 or 1")
        add_deaths(died, file, table["RecordID"], deaths == 1)
    if not died:
        raise InputError(
            f"No Outcomes-a.txt, Outcomes-b.txt or Outcomes-c.txt under {root}. "
            "Name a folder that holds both a set of records and its outcomes."
        )
    return StayFacts(Outcome("in-hospital death"), died)


def read_stays(root: Path, dropped: Counter[str]) -> Iterator[RawStay]:
    file = None
    for file in _RECORDS.under(root):
        yield _read_record(file, dropped)
    if file is None:
        raise InputError(f"No PhysioNet 2012 records, such as set-a/NNNNNN.txt, under {root}.")


def _read_record(file: RawFile, dropped: Counter[str]) -> RawStay:
    table = read_table(file, text=["Time", "Parameter"], numbers=["Value"])
    times = [_TIME.fullmatch(time) for time in table["Time"].tolist()]
    if not all(times):
        refuse_cell(file, table["Time"], np.array([not time for time in times]), "is not a time such as 07:30")
    minutes = np.array([60 * int(time[1]) + int(time[2]) for time in times if time], np.float64)
    parameters = [parameter.lower() for parameter in table["Parameter"].tolist()]
    columns = np.array([_COLUMN_OF.get(parameter, -1) for parameter in parameters], np.int64)
    values = table["Value"].to_numpy()

    kept = np.array([parameter not in _DESCRIPTORS for parameter in parameters], bool)
    static = _static({parameters[row]: values[row] for row in np.flatnonzero(~kept)}, dropped)
    unknown = sorted(set(table["Parameter"].to_numpy()[kept & (columns < 0)]) - {""})
    for reason, faulty in (
        ("rows of an unknown variable", columns < 0),
        ("rows whose value is empty or -1", np.isnan(values) | (values == _NOT_RECORDED)),
        (f"rows after hour {HOURS}", minutes > 60 * HOURS),
    ):
        dropped[reason] += int((kept & faulty).sum())
        kept &= ~faulty

    wide = np.full((kept.sum(), len(GRID.variables)), np.nan)
    wide[np.arange(len(wide)), columns[kept]] = values[kept]
    return RawStay(str(int(file.name.split(".")[0])), minutes[kept], wide, file.path, unknown, static)


def _static(descriptors: dict[str, float], dropped: Counter[str]) -> dict[str, float | str]:
    static: dict[str, float | str] = {}
    for name, value in descriptors.items():
        if name in _RANGES and _RANGES[name][0] <= value <= _RANGES[name][1]:
            static[name] = value
        elif value in _CATEGORIES.get(name, ()):
            static[name] = _CATEGORIES[name][int(value)]
        elif name != "recordid" and value != _NOT_RECORDED and not np.isnan(value):
            dropped[f"impossible values of {name}"] += 1
    return static


SOURCE = IcuSource(
    name="physionet2012",
    grid=GRID,
    window=24,
    series=HOURS,
    probe_hours=HOURS,
    concepts=CONCEPTS,
    concept_map="model-labelled",
    credit="PhysioNet/CinC Challenge 2012 (Silva, Moody, Scott, Celi and Mark), ODC-By 1.0",
    stay_files=_RECORDS,
    read_facts=read_facts,
    read_stays=read_stays,
    read_static=lambda root: {name: {} for name in (*_RANGES, *_CATEGORIES)},
)
