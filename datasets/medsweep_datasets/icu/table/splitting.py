"""Splits that a user chooses: a benchmark's own, whole sites, or the latest admissions.

Each function gives a split for each stay's number. A stay that it does not name is left out.
"""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.scaling import FEWEST_PATIENTS
from medsweep_datasets.icu.table.ids import PerStay
from medsweep_datasets.icu.table.layout import Layout
from medsweep_datasets.icu.table.roster import Roster
from medsweep_datasets.icu.table.sources import only_other_column
from medsweep_datasets.raw.cells import refuse_cell, refuse_row, written_cells
from medsweep_datasets.raw.files import AnyFile
from medsweep_datasets.raw.table_files import tables_at
from medsweep_datasets.raw.tables import Table
from medsweep_datasets.shards.manifest import SPLITS
from medsweep_datasets.shards.splits import HELD_OUT_SHARE, shuffled

_PERIOD = r"(19|2[012])\d\d([-/ ]?(q[1-4]|(0[1-9]|1[012])([0-3]\d)?))?"  # such text sorts by time
_SITE = re.compile("site|hospital|cent(er|re)|unit|ward|clinic")
_SPLIT_NAMED = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "tune", "tuning"), "validation"),
    **dict.fromkeys(("test", "testing", "heldout", "holdout"), "test"),
}


def from_file(path: Path, layout: Layout, roster: Roster, patients: pd.Series, dropped: Counter[str]) -> pd.Series:
    """`patients` has a number for each stay with a measurement. The file names stays or, failing that, patients."""
    names = [*layout.names_of("stay"), *layout.names_of("patient"), "split"]
    tables = [Table(file, [], names) for file in tables_at(path, layout.encoding)]
    own, listed, rows = layout.of_table(tables[0]), PerStay(" split"), dict[int, tuple[AnyFile, int]]()
    by_patient = own.stay not in tables[0] and bool(own.patient)
    key, ids = (str(own.patient), roster.patients) if by_patient else (own.stay, roster.stays)
    for table in tables:
        table.require([key])
        column = "split" if "split" in table else only_other_column(table, own.columns, "Name the split's column split")
        for cells in table.parts([key, column]):
            text = written_cells(cells[column])
            splits = text.str.lower().str.replace(r"[\W_]", "", regex=True).map(_SPLIT_NAMED)
            if splits.isna().any():
                refuse_cell(table.file, text, splits.isna(), "is not train, validation or test")
            numbers = ids.add(table.file, cells[key])
            listed.add(table.file, numbers, splits.reindex(cells[key].index))
            rows |= zip(numbers.tolist(), ((table.file, row) for row in cells[key].index), strict=True)

    keys = patients if by_patient else patients.index.to_series()
    found = keys.map(listed.by_stay()).dropna()
    firsts = found.index.to_series().groupby(patients).transform("first")
    if (wrong := found != firsts.map(found)).any():
        stay = found.index[wrong][0]
        fault = f"this stay's patient has a stay in another split, in row {rows[firsts[stay]][1]}. Put them in one"
        refuse_row(*rows[stay], key, fault)
    dropped["stays that --split-file does not list"] = len(patients) - len(found)
    if found.empty:
        raise InputError(f"{path} names none of the stays. Check that its column {key} has the same ids.")
    return found


def by_column(
    name: str, keys: pd.Series, in_order: bool, patients: pd.Series, dropped: Counter[str]
) -> tuple[pd.Series, str]:
    """By each stay's key, with a sentence that says how. A patient goes with their stay that is held out the least."""
    if unknown := int((keys := keys.reindex(patients.index)).isna().sum()):
        raise InputError(f"--split-by {name} is empty for {unknown:,} of the {len(keys):,} stays. Fill it in.")
    if keys.nunique() < 2:
        raise InputError(f"--split-by {name} has one value for all stays, so there is nothing to hold out.")
    text = keys.map(lambda key: key if isinstance(key, str) else f"{key:.15g}")
    is_period = bool(text.str.fullmatch(_PERIOD).all()) and not _SITE.search(name.lower())
    if in_order and not is_period and any(isinstance(key, str) for key in keys):
        raise InputError(f"--split-by {name} holds periods whose order is not plain. Write them as 2022-01 or 2022-Q1.")
    if in_order or is_period:
        found, note = _latest(text if is_period else keys), f"The test split has the stays that are latest by {name}."
    else:
        held_out = _held_out_sites(text.value_counts())
        found, note = text.map(held_out).fillna("train"), f"Each value of {name} lies in one split."
        for split in SPLITS[1:]:
            own = sorted(site for site in held_out if held_out[site] == split)
            if own and patients[found == split].groupby(text).nunique().min() >= FEWEST_PATIENTS:
                note += f" For {split}: {', '.join(own)}."
    if not (found == "validation").any():
        note += " Validation patients are drawn from the training ones."
    ranks = found.map(SPLITS.index)
    is_kept = ranks == ranks.groupby(patients).transform("min")
    dropped[f"stays that --split-by {name} would part from their patient's others"] = int((~is_kept).sum())
    return found[is_kept], note


def _latest(keys: pd.Series) -> pd.Series:
    """Stays with one key stay together, so the shares are as near to 15% as those allow."""
    counts = keys.value_counts().sort_index(ascending=False)
    splits, start = pd.Series("train", counts.index, object), 0
    for split in ("test", "validation"):
        if len(totals := counts.iloc[start:-1].cumsum().to_numpy()):
            end = start + int(np.abs(totals - HELD_OUT_SHARE * len(keys)).argmin()) + 1
            splits.iloc[start:end], start = split, end
    return keys.map(splits)


def _held_out_sites(sizes: pd.Series) -> dict[str, str]:
    """In a fixed random order, a split takes each site that brings it nearer to 15%. The largest always trains."""
    order, target = shuffled(sizes.index, seed=0), HELD_OUT_SHARE * sizes.sum()
    order.remove(max(order, key=sizes.__getitem__))
    held_out: dict[str, str] = {}
    for split in ("test", "validation"):
        left, taken, total = [site for site in order if site not in held_out], list[str](), 0
        for site in left[: None if split == "validation" or len(left) < 2 else -1]:
            if abs(total + sizes[site] - target) < abs(total - target):
                taken, total = [*taken, site], total + sizes[site]
        held_out |= dict.fromkeys(taken or sorted(left, key=sizes.__getitem__)[:1], split)
    return held_out
