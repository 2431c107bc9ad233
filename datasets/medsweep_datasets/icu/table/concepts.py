"""The user's concept map: a row for each variable, with its concept and, if they like, its unit, range and scale."""

from pathlib import Path

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import Variable
from medsweep_datasets.raw.cells import refuse_cell
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.table_files import tables_at
from medsweep_datasets.raw.tables import columns_among, read_table

MAX_MAP_BYTES = 2**24

_SCALES = ("standard", "log", "none")
_OTHER_WORDS_FOR_A_RANGE = {"min", "max", "minimum", "maximum", "lower", "upper"}


def read_concept_map(path: Path, encoding: str | None = None) -> dict[str, tuple[Variable, str]]:
    """Each variable and its concept, by the variable's plain name."""
    if not path.is_file() or path.stat().st_size > MAX_MAP_BYTES:
        raise InputError(f"--concepts takes a table of up to 16 MiB with the columns variable and concept, not {path}.")
    file, optional = tables_at(path, encoding)[0], {"unit": "", "scale": "", "low": np.nan, "high": np.nan}
    if misnamed := columns_among(file, ["variable", "concept", *_OTHER_WORDS_FOR_A_RANGE]) & _OTHER_WORDS_FOR_A_RANGE:
        raise InputError(f"{path} has the column {min(misnamed)}. Name a range's columns low and high.")
    text = ["variable", "concept", "unit", "scale"]
    table = read_table(file, text=text, numbers=["low", "high"], optional=list(optional))
    table = table.assign(**{name: empty for name, empty in optional.items() if name not in table})
    names, scales = table["variable"].map(plain), table["scale"].map(plain).replace("", _SCALES[0])
    low = table["low"].fillna((scales == "log").map({True: 0, False: Variable.low})).clip(lower=Variable.low)
    high = table["high"].fillna(Variable.high).clip(upper=Variable.high)
    for column, wrong, fault in (
        ("variable", names == "", "cannot name a variable"),
        ("variable", names.duplicated(), "is listed twice"),
        ("scale", ~scales.isin(_SCALES), f"is not one of {', '.join(_SCALES)}"),
        ("low", (scales == "log") & (low < 0), "is negative, which a log scale does not allow"),
        ("high", high <= low, "is not above low"),
        ("scale", (scales == "none") & ((low > 0) | (high < 0)), "fills gaps with 0, which this range leaves out"),
    ):
        if wrong.any():
            refuse_cell(file, table[column], wrong, fault)
    concepts = (" ".join(concept.casefold().split()) for concept in table["concept"])
    rows = zip(names, table["unit"], low.tolist(), high.tolist(), scales, concepts, strict=True)
    return {fields[0]: (Variable(*fields), concept or fields[0]) for *fields, concept in rows}
