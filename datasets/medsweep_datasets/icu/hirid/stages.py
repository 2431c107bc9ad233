"""Each stage as a source of stays."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.hirid import merged, raw
from medsweep_datasets.icu.hirid.outcomes import read_outcomes
from medsweep_datasets.icu.hirid.parts import IMPUTED, MERGED, OBSERVATIONS, PART_NAME
from medsweep_datasets.icu.hirid.variables import CONCEPTS, GRID, RANGED_GRID
from medsweep_datasets.icu.source import IcuSource, RawStay, stays_of_table, whole_number_ids
from medsweep_datasets.raw.files import FileSearch
from medsweep_datasets.raw.tables import read_table

_PARTS = {"imputed": IMPUTED, "merged": MERGED, "raw": OBSERVATIONS}  # the quickest to read comes first


def _read_imputed(root: Path, dropped: Counter[str]) -> Iterator[RawStay]:
    for file in IMPUTED.under(root, dropped):
        table = read_table(file, numbers=["patientid", "reldatetime", *GRID.names])
        ids = whole_number_ids(file, table["patientid"])
        yield from stays_of_table(file, table, ids, "reldatetime", 60, GRID.names)


SOURCE = IcuSource(
    name="hirid",
    grid=GRID,
    window=25,
    series=100,
    probe_hours=24,
    concepts=CONCEPTS,
    concept_map="the DGP-VAE paper's",
    credit="HiRID 1.1.1 (Bern University Hospital, ETH Zurich), under PhysioNet's Contributor Review use agreement",
    stay_files=FileSearch(PART_NAME),
    read_outcomes=read_outcomes,
    read_stays=_read_imputed,
)
STAGES = {
    "imputed": SOURCE,
    "merged": replace(SOURCE, grid=RANGED_GRID, read_stays=merged.read_stays),
    "raw": replace(SOURCE, grid=RANGED_GRID, read_stays=raw.read_stays),
}


def source_in(root: Path, stage: str | None = None) -> IcuSource:
    """That stage, or else the first that `root` holds."""
    wanted = [stage] if stage else list(STAGES)
    for name in wanted:
        if _PARTS[name].are_under(root):
            return replace(STAGES[name], notes=[f"Read HiRID's {name} stage."])

    def refuse(root: Path, dropped: Counter[str]) -> NoReturn:
        archives = " or ".join(f"{_PARTS[name].folder}_parquet.tar.gz" for name in wanted)
        raise InputError(
            f"No part-N.parquet or part-N.csv of HiRID's {' or '.join(wanted)} stage under {root}. "
            f"They come in {archives}, which may stay packed."
        )

    return replace(SOURCE, read_stays=refuse)  # not at once: `predict` may yet read `root` as the user's own table
