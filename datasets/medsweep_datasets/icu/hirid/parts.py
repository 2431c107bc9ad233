"""Each of HiRID's tables comes in numbered parts, with the same names. A stay lies in one part."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from medsweep_datasets.raw.files import FileSearch, RawFile
from medsweep_datasets.raw.tables import columns_among

PART_NAME = r"part-\d+\.(csv|parquet)"


@dataclass(frozen=True)
class Parts:
    folder: str  # the start of the publisher's names for its folder and its archives
    column: str  # that no table before it in `_TABLES` has

    def under(self, root: Path, dropped: Counter[str]) -> Iterator[RawFile]:
        """Names spare us from opening the other tables. Where a user has renamed those, their columns tell."""
        formats: dict[str, str] = {}
        others = "|".join(table.folder for table in _TABLES if table != self)
        for file in FileSearch(PART_NAME, others).under(root):
            found = columns_among(file, [table.column for table in _TABLES])
            if next((table for table in _TABLES if table.column in found), self) != self:
                continue
            part, extension = file.name.split(".")
            # The release has every part twice, as Parquet and as CSV, and they may differ in rounding.
            if formats.setdefault(part, extension) == extension:
                yield file
            else:
                dropped["parts already read in the other format"] += 1

    def are_under(self, root: Path) -> bool:
        return next(self.under(root, Counter()), None) is not None


def part_number(file: RawFile) -> int:
    return int(file.name.removeprefix("part-").split(".")[0])


GENERAL = Parts("general_table", "discharge_status")
IMPUTED = Parts("imputed_stage", "reldatetime")
OBSERVATIONS = Parts("observation_tables", "variableid")
PHARMA = Parts("pharma_records", "pharmaid")
MERGED = Parts("merged_stage", "datetime")

_TABLES = (GENERAL, IMPUTED, OBSERVATIONS, PHARMA, MERGED)
