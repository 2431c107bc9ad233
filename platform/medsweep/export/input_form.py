"""A registered model's check of its input's columns, shapes and types. Models embed this file.

No message holds a value, since it may end up in a log.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from medsweep_datasets.raw.names import plain

_CSV_INDEX = "Unnamed: 0"  # what a server makes of the index that `to_csv()` writes


def in_input_form(given: Any, form: dict[str, Any]) -> Any:
    """`given` as the model's wrapper takes it, from Python or from a request. Raises ValueError if it cannot be."""
    if isinstance(given, pd.DataFrame) and _CSV_INDEX not in form.get("columns", ()):
        given = given.drop(columns=_CSV_INDEX, errors="ignore")
    if "columns" in form:
        return _input_table(given, form["columns"], form["optional"])
    if "array" in form:
        return _input_array(given, "The input", **form["array"])
    if "arrays" in form:
        if missing := [name for name in form["arrays"] if not isinstance(given, Mapping) or name not in given]:
            raise ValueError(f"The input must be a dict of arrays, and it lacks {', '.join(missing)}.")
        return {name: _input_array(given[name], name, **array) for name, array in form["arrays"].items()}
    return given


def _input_table(given: Any, columns: list[Any], optional: list[str]) -> pd.DataFrame:
    is_one_row = isinstance(given, Mapping) and all(np.ndim(cell) == 0 for cell in given.values())
    try:
        table = pd.DataFrame([given] if is_one_row else given)
    except (TypeError, ValueError):
        raise ValueError("The input must be a DataFrame, or a dict of columns of one length.") from None

    def listed(names: Any) -> str:
        return ", ".join(map(str, names))

    # The other columns go unnamed: in a table read without its header, they are a patient's values.
    if missing := [name for name in columns if name not in table]:
        raise ValueError(f"The input has no column {listed(missing)}. One that was never measured may be all NaN.")
    spelled = {name: plain(name) for name in table.columns if name not in columns and plain(name) in optional}
    table, taken = table.rename(columns=spelled), [*columns, *dict.fromkeys(spelled.values())]
    if repeated := [name for name in table.columns[table.columns.duplicated()] if name in taken]:
        raise ValueError(f"The input has more than one column {listed(repeated)}.")
    is_filled = table.notna().any()
    unknown = [name for name, filled in is_filled.items() if filled and name not in taken]
    if unknown and (empty := [name for name in columns if not is_filled[name]]):
        raise ValueError(
            f"The input has nothing in {listed(empty)}, and has columns that the model does not know: "
            f"{listed(unknown)}. Rename any that is one of its variables, and leave out the rest: "
            f"rows.drop(columns={unknown!r})."
        )
    return table[taken]


def _input_array(given: Any, name: str, dtype: str, shape: list[int]) -> np.ndarray:
    wanted = f"{name} must be a {dtype} array of shape ({', '.join('any' if n < 0 else str(n) for n in shape)})"
    try:
        array = np.asarray(given)
    except (TypeError, ValueError):
        raise ValueError(f"{wanted}.") from None
    fits = array.ndim == len(shape) and all(size in (-1, own) for size, own in zip(shape, array.shape, strict=True))
    # JSON has only one width of number. Whole numbers must survive the cast, and floats never become them.
    if fits and np.can_cast(array.dtype, dtype, "same_kind") and np.dtype(dtype).kind not in "iu":
        return array.astype(dtype, copy=False)
    if fits and array.dtype.kind in "iu" and np.array_equal(cast := array.astype(dtype, copy=False), array):
        return cast
    raise ValueError(f"{wanted}, and not {array.dtype.name} of shape {array.shape}.")
