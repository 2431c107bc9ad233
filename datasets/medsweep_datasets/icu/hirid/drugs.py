"""From the raw stage's drug records to rates, as the HiRID-ICU-Benchmark, but no infusion is back-dated."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.hirid.merged import timestamps
from medsweep_datasets.icu.hirid.parts import PHARMA, part_number
from medsweep_datasets.icu.hirid.variables import DRUGS
from medsweep_datasets.icu.source import whole_number_ids
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.files import RawFile
from medsweep_datasets.raw.tables import read_table
from medsweep_datasets.raw.times import as_seconds

Rates = dict[str, np.ndarray]  # for each drug, (changes, 2): the second of a change and the rate from then on

_START, _STOP, _SINGLE_DOSE, _INVALID = 524, 776, (780, 544), (522, 526, 546, 782)
_ENTERED = "enteredentryat"
_INFUSION = ["patientid", "drug", "pharmaid", "infusionid"]
_DRUG_OF_ID = {raw_id: name for name, drug in DRUGS.items() for raw_id in drug.ids}


def read_rates(root: Path, dropped: Counter[str]) -> tuple[dict[int, Rates], set[int]]:
    """The rates by stay, which are few enough to hold, and the numbers of the parts that were read."""
    if not PHARMA.are_under(root):
        raise InputError(f"The raw stage needs its drugs too, and there is no part of pharma_records under {root}.")
    rates: dict[int, Rates] = {}
    parts = set()
    for file in PHARMA.under(root, dropped):
        parts.add(part_number(file))
        records, of_part = _records(file, dropped), defaultdict[int, Rates](dict)
        is_single = records["recordstatus"].isin(_SINGLE_DOSE)
        infusions = _infusions(_one_stop_each(records[~is_single], dropped), dropped)
        spells = pd.concat([_single_doses(records[is_single]), infusions]).query("rate > 0")
        times = spells[["start", "end", "rate"]].to_numpy(float)
        for (stay, drug), rows in spells.groupby(["patientid", "drug"]).indices.items():
            of_part[stay][drug] = _summed(times[rows], DRUGS[drug].is_flag)
        for stay, own in of_part.items():
            earlier = rates.setdefault(stay, own)
            if earlier.keys() != own.keys() or not all(np.array_equal(earlier[drug], own[drug]) for drug in own):
                raise InputError(f"{file.path} and another part hold different drug records for the same stay.")
    return rates, parts


def _records(file: RawFile, dropped: Counter[str]) -> pd.DataFrame:
    numbers = ["patientid", "pharmaid", "infusionid", "givendose", "recordstatus"]
    records = read_table(file, numbers=numbers, as_is=["givenat", _ENTERED], optional=[_ENTERED])
    records = records[records["pharmaid"].isin(_DRUG_OF_ID)]
    is_invalid = records["recordstatus"].isin(_INVALID)
    dropped["invalidated drug records"] += int(is_invalid.sum())
    records = records[~is_invalid]
    if (wrong := records["recordstatus"].isna()).any():
        refuse_cell(file, records["recordstatus"], wrong, "gives no status")
    is_dose = records["givendose"].between(0, np.inf, inclusive="left")
    dropped["impossible doses"] += int((~is_dose & records["givendose"].notna()).sum())
    return records.assign(
        patientid=whole_number_ids(file, records["patientid"]),
        drug=records["pharmaid"].map(_DRUG_OF_ID).astype(object),
        start=timestamps(file, records["givenat"]),
        entered=as_seconds(file, records[_ENTERED]) if _ENTERED in records else np.nan,
        givendose=records["givendose"].where(is_dose, 0),
    )


def _single_doses(records: pd.DataFrame) -> pd.DataFrame:
    minutes = np.array([DRUGS[drug].dose_minutes for drug in records["drug"]], float)
    return records.assign(end=records["start"] + 60 * minutes, rate=records["givendose"] / minutes)


def _one_stop_each(records: pd.DataFrame, dropped: Counter[str]) -> pd.DataFrame:
    """Of an infusion's records at the time of a stop, one stop counts: the only one with a dose, or the last entered.

    A start at that time stays too, since it begins the next run.
    """
    status, moment = records["recordstatus"], [*_INFUSION, "start"]
    marked = records.assign(stops=status == _STOP, has_dose=(status == _STOP) & (records["givendose"] > 0))
    at_that_time = marked.groupby(moment, dropna=False)[["stops", "has_dose"]].transform("sum")
    marked["is_only_dose"] = marked["has_dose"] & (at_that_time["has_dose"] == 1)
    rivals = marked[(at_that_time["stops"] > 0) & (status != _START)]
    rivals = rivals.sort_values(["stops", "is_only_dose", "entered", "givendose"], na_position="first")
    repeated = rivals.index[rivals.duplicated(moment, keep="last")]
    dropped["drug records that repeat a stop"] += len(repeated)
    return records.drop(repeated)


def _infusions(records: pd.DataFrame, dropped: Counter[str]) -> pd.DataFrame:
    """A record's dose is what ran since the record before."""
    status = records["recordstatus"]
    marked = records.assign(stops=status == _STOP, starts=status == _START).sort_values("givendose")
    moments = marked.groupby([*_INFUSION, "start"], dropna=False)[["givendose", "stops", "starts"]].sum().reset_index()
    is_first = ~moments.duplicated(_INFUSION)
    dropped["infused doses with no record before"] += int((moments["givendose"][is_first] > 0).sum())
    following = moments.groupby(_INFUSION, dropna=False)[["start", "givendose"]].shift(-1)
    rate = 60 * following["givendose"] / (following["start"] - moments["start"])
    return moments.assign(end=following["start"], rate=rate)[(moments["stops"] == 0) | (moments["starts"] > 0)]


def _summed(spells: np.ndarray, is_flag: bool) -> np.ndarray:
    start, end, rate = spells.T
    seconds, changes = np.append(start, end), np.append(rate, -rate)
    order = np.lexsort((changes, seconds))
    seconds, changes = seconds[order], changes[order]
    # Counted, since rates that were added and taken away again may not come back to exactly 0.
    is_running = np.sign(changes).cumsum() > 0
    total = is_running * (1 if is_flag else changes.cumsum().clip(0))
    return np.column_stack([seconds, total])[np.append(np.diff(seconds) > 0, True)]
