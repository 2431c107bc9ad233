"""Each stage as a source of stays."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.hirid import merged, raw
from medsweep_datasets.icu.hirid.general import read_facts, read_static
from medsweep_datasets.icu.hirid.parts import IMPUTED, MERGED, OBSERVATIONS, PART_NAME
from medsweep_datasets.icu.hirid.variables import CONCEPTS, GRID, RANGED_GRID
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.source import IcuSource, RawStay, stays_of_table, whole_number_ids
from medsweep_datasets.raw.files import FileSearch
from medsweep_datasets.raw.tables import read_table
from medsweep_datasets.shards.manifest import Manifest

_NOTE = "Read HiRID's {} stage."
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
    read_facts=read_facts,
    read_stays=_read_imputed,
    read_static=read_static,
    layout={"stage": "imputed"},
)
STAGES = {
    "imputed": SOURCE,
    "merged": replace(SOURCE, grid=RANGED_GRID, read_stays=merged.read_stays, layout={"stage": "merged"}),
    "raw": replace(SOURCE, grid=RANGED_GRID, read_stays=raw.read_stays, layout={"stage": "raw"}),
}


def source_in(root: Path, stage: str | None = None) -> IcuSource:
    """That stage. With none given, the first that `root` holds or, for a model, the one that it was trained on."""
    if stage:
        return _first_of([stage], root)
    return replace(_first_of(list(STAGES), root), for_model=partial(_as_trained, root))


def stage_of(manifest: Manifest) -> str | None:
    """None for other data than HiRID. Earlier shards name their stage only in a note."""
    noted = (stage for stage in STAGES if _NOTE.format(stage) in manifest.notes)
    return manifest.layout.get("stage") or next(noted, None)


def _as_trained(root: Path, settings: dict[str, Any]) -> IcuSource:
    # A model that does not name its stage shows by its ranges whether that was the imputed one.
    grid = Grid.from_dict(settings["grid"])
    wanted = [settings["stage"]] if settings["stage"] else [name for name in STAGES if STAGES[name].grid == grid]
    return _first_of(wanted, root, " The model was trained on that stage. To read another, give --stage.")


def _first_of(wanted: list[str], root: Path, advice: str = "") -> IcuSource:
    for name in wanted:
        if _PARTS[name].are_under(root):
            return replace(STAGES[name], notes=[_NOTE.format(name)])

    def refuse(root: Path, dropped: Counter[str]) -> NoReturn:
        archives = " or ".join(f"{_PARTS[name].folder}_parquet.tar.gz" for name in wanted)
        raise InputError(
            f"No part-N.parquet or part-N.csv of HiRID's {' or '.join(wanted)} stage under {root}. "
            f"They come in {archives}, which may stay packed.{advice}"
        )

    return replace(SOURCE, read_stays=refuse)  # not at once: `predict` may yet read `root` as the user's own table
