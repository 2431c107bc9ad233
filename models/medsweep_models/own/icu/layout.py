"""Which of a stay's values, mask and static inputs a user's network takes, found by looking its examples up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np
from torch import Tensor

from medsweep_datasets.icu.stays import Stays

LOOKED_UP = 32

Layout = list[dict[str, Any]]  # for each input: its `columns` among `step_inputs`, whether it `has_steps`, its `dtype`


@dataclass(frozen=True)
class Located:
    """A layout, and for a sample of examples: its place, and the rows of the shards that its steps are, or -1."""

    layout: Layout
    rows: dict[int, np.ndarray]


def locate(stays: Stays, patients: Sequence[str], inputs: Sequence[Tensor]) -> Located | None:
    """None unless each example is a window of its patient's stay, with any padding, and the values are among it."""
    of_patient, sample = defaultdict(list), np.unique(np.linspace(0, len(patients) - 1, LOOKED_UP).astype(int)).tolist()
    for stay, patient in enumerate(stays.ids):
        of_patient[patient].append(stay)
    for layout in _layouts(stays, inputs):
        rows = {}
        for place in sample:
            example = [one[place].float().cpu().numpy() for one in inputs]
            found = (_rows_of(example, layout, stays, stay) for stay in of_patient[patients[place]])
            if (own := next((own for own in found if own is not None), None)) is None:
                break
            rows[place] = own
        else:
            return Located(layout, rows)
    return None


def values_in(layout: Layout, inputs: Sequence[Tensor], variables: int) -> Tensor:
    one, columns = next((one, own["columns"]) for one, own in zip(inputs, layout, strict=True) if 0 in own["columns"])
    return one[..., columns.index(0) :][..., :variables]


def _layouts(stays: Stays, inputs: Sequence[Tensor]) -> Iterator[Layout]:
    variables = stays.values.shape[1]
    static = range(2 * variables, 2 * variables + stays.static.shape[1])
    blocks = [block for block in (range(variables), range(variables, 2 * variables), static) if block]
    orders = [[*order] for count in (1, 2, 3) for order in permutations(blocks, count)]
    if len({one.shape[1] for one in inputs if one.ndim == 3}) != 1:
        return

    def readings(one: Tensor) -> Iterator[dict[str, Any]]:
        for order in orders if one.ndim == 3 else [[static]] * (one.ndim == 2):
            if len(columns := [column for block in order for column in block]) == one.shape[-1]:
                yield {"columns": columns, "has_steps": one.ndim == 3, "dtype": str(one.dtype).removeprefix("torch.")}

    yield from ([*layout] for layout in product(*map(readings, inputs)) if any(0 in one["columns"] for one in layout))


def _rows_of(example: list[np.ndarray], layout: Layout, stays: Stays, stay: int) -> np.ndarray | None:
    rows = stays.starts[stay] + np.arange(stays.lengths[stay])
    known, pairs = stays.inputs(rows), list(zip(example, layout, strict=True))
    if not all(_equal(one, known[0, own["columns"]]).all() for one, own in pairs if not own["has_steps"]):
        return None
    window = np.hstack([one for one, own in pairs if own["has_steps"]])
    known = known[:, [column for own in layout if own["has_steps"] for column in own["columns"]]]
    for padding in dict.fromkeys([0, int(window.any(1).argmax())]):
        for first in np.flatnonzero(_equal(known, window[padding]).all(1)):
            steps = min(len(window) - padding, len(known) - int(first))
            is_whole = steps == len(window) - padding or steps > 1 or len(known) == 1
            if is_whole and _equal(known[first:][:steps], window[padding:][:steps]).all():
                found = np.full(len(window), -1)
                found[padding:][:steps] = rows[first:][:steps]
                return found
    return None


def _equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.isclose(first, second, rtol=1e-3, atol=1e-4)  # as after float16
