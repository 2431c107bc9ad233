from collections import Counter
from itertools import islice
from pathlib import Path

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.hirid.parts import GENERAL, IMPUTED, MERGED, OBSERVATIONS, PHARMA
from medsweep_datasets.icu.source import Outcomes, add_outcomes
from medsweep_datasets.raw.cells import MISSING, refuse_cell
from medsweep_datasets.raw.files import FileSearch
from medsweep_datasets.raw.tables import read_table

SIMULATED_COLUMN = "simulated"

_WHOLE_TABLE = FileSearch(
    r"general_table\.(csv|parquet)", "|".join(table.folder for table in (IMPUTED, MERGED, OBSERVATIONS, PHARMA))
)


def read_outcomes(root: Path) -> Outcomes:
    files = [*islice(_WHOLE_TABLE.under(root), 1)] or [*GENERAL.under(root, Counter())]
    if not files:
        raise InputError(
            f"No general_table.csv under {root}. It holds HiRID's outcomes and comes in "
            "reference_data.tar.gz: name a folder that holds both that and one stage's files."
        )
    died: dict[str, bool] = {}
    for file in files:
        table = read_table(
            file, numbers=["patientid"], text=["discharge_status", SIMULATED_COLUMN], optional=[SIMULATED_COLUMN]
        )
        status = table["discharge_status"].str.lower()
        known = status.isin(["alive", "dead"])
        if (wrong := ~known & ~status.isin([word.lower() for word in MISSING])).any():
            refuse_cell(file, table["discharge_status"], wrong, "is not alive, dead or empty")
        add_outcomes(died, file, table["patientid"][known], status[known] == "dead")
    return Outcomes(died, simulated=SIMULATED_COLUMN in table)
