"""The static inputs among a registered model's rows. Models embed this file. No message holds a value."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from medsweep_datasets.icu.static_input import FAR, StaticInput, as_category
from medsweep_datasets.icu.unit_check import COHORT_STAYS, WHOLE_COHORT


def static_of_stays(
    rows: pd.DataFrame, stay_of_row: np.ndarray, inputs: Mapping[str, StaticInput], is_needed: bool
) -> np.ndarray:
    """(stays, columns). `inputs` are by their column in `rows`, where a stay's value may be on one row or on all."""
    if absent := [column for column in inputs if column not in rows]:
        lacking = f"The input has no column {', '.join(absent)}. One that is not known may be all NaN."
        if is_needed:
            raise ValueError(lacking)
        warnings.warn(f"{lacking} These latents take it for unknown.", stacklevel=2)
    stays = stay_of_row.max(initial=-1) + 1
    encoded = [np.zeros((stays, 0))]
    for column, one in inputs.items():
        cells = _cells(rows[column], one) if column in rows else pd.Series(np.nan, rows.index)
        by_stay = cells.reset_index(drop=True).groupby(stay_of_row)
        if (by_stay.nunique() > 1).any():
            raise ValueError(f"Column {column} is a static input, and changes within a stay.")
        found = [one.encode(None if pd.isna(value) else value) for value in by_stay.first().tolist()]
        encoded.append(own := np.array(found, float).reshape(stays, len(one.columns)))
        known = abs(own[own != 0])
        if not one.is_flag and len(known) >= COHORT_STAYS and (known > FAR).mean() >= WHOLE_COHORT:
            raise ValueError(f"Column {column} is far from the training data in nearly every stay. Check its unit.")
    return np.hstack(encoded)


def plain_numbers(cells: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(cells, errors="coerce")
    wrong = numbers.isna() & cells.notna()
    if cells.dtype.kind in "mM" or wrong.any():
        raise ValueError(f"Column {cells.name} must hold plain numbers, and row {wrong.argmax() + 1} does not.")
    return numbers.to_numpy(np.float64, na_value=np.nan)


def _cells(cells: pd.Series, one: StaticInput) -> pd.Series:
    if not one.categories:
        return pd.Series(plain_numbers(cells)).replace([np.inf, -np.inf], np.nan)
    codes, distinct = pd.factorize(cells)
    names = [as_category(cell) or None for cell in distinct.tolist()]
    if wrong := [code for code, name in enumerate(names) if name and name not in one.categories]:
        raise ValueError(
            f"Column {cells.name} must hold one of: {', '.join(one.categories)}. Row "
            f"{np.isin(codes, wrong).argmax() + 1} does not. Give NaN for any other category."
        )
    return pd.Series(np.array([*names, None], object)[codes])
