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
        cells = _cells(rows[column], one) if column in rows else np.full(len(rows), np.nan)
        of_stay, is_given = np.full(stays, np.nan), ~np.isnan(cells)
        of_stay[stay_of_row[is_given]] = cells[is_given]
        if (is_given & (cells != of_stay[stay_of_row])).any():
            raise ValueError(f"Column {column} is a static input, and changes within a stay.")
        distinct, codes = np.unique(of_stay, return_inverse=True)
        values = (None if np.isnan(x) else one.categories[int(x)] if one.categories else x for x in distinct.tolist())
        encoded.append(own := np.array([*map(one.encode, values)], float).reshape(-1, len(one.columns))[codes])
        known = abs(own[own != 0])
        if not one.is_flag and len(known) >= COHORT_STAYS and (known > FAR).mean() >= WHOLE_COHORT:
            raise ValueError(f"Column {column} is far from the training data in nearly every stay. Check its unit.")
    return np.hstack(encoded)


def plain_numbers(cells: pd.Series) -> np.ndarray:
    if cells.dtype == np.float64:
        return cells.to_numpy()
    numbers = pd.to_numeric(cells, errors="coerce")
    wrong = numbers.isna() & cells.notna()
    if cells.dtype.kind in "mM" or wrong.any():
        raise ValueError(f"Column {cells.name} must hold plain numbers, and row {wrong.argmax() + 1} does not.")
    return numbers.to_numpy(np.float64, na_value=np.nan)


def _cells(cells: pd.Series, one: StaticInput) -> np.ndarray:
    """Each number, or each category's place in `one.categories`. NaN is unknown."""
    if not one.categories:
        numbers = plain_numbers(cells)
        return np.where(np.isinf(numbers), np.nan, numbers)
    codes, distinct = pd.factorize(cells)
    names = [as_category(cell) or None for cell in distinct.tolist()]
    if wrong := [code for code, name in enumerate(names) if name and name not in one.categories]:
        raise ValueError(
            f"Column {cells.name} must hold one of: {', '.join(one.categories)}. Row "
            f"{np.isin(codes, wrong).argmax() + 1} does not. Give NaN for any other category."
        )
    return np.array([one.categories.index(name) if name else np.nan for name in [*names, None]], float)[codes]
