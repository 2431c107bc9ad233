"""Dropping, and counting, what is not a measurement."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.source import RawStay


def clean_stays(stays: Iterable[RawStay], grid: Grid, dropped: Counter[str]) -> Iterator[RawStay]:
    """Each stay once, with impossible values emptied. A packed copy beside an unpacked one is harmless."""
    seen: dict[str, tuple[bytes, str]] = {}
    for stay in stays:
        values = grid.measurements(stay.values)
        fingerprint = hashlib.sha1(stay.minutes.tobytes() + values.tobytes()).digest()
        if stay.id in seen:
            if seen[stay.id][0] != fingerprint:
                raise InputError(
                    f"{seen[stay.id][1]} and {stay.file} hold different rows for the same stay. "
                    "A stay must lie in one file: name a folder with one copy of the data."
                )
            dropped["second copies of a stay"] += 1
            continue
        seen[stay.id] = fingerprint, stay.file

        missing = np.isnan(values)
        impossible = (missing & ~np.isnan(stay.values)).sum(axis=0)
        for column in np.flatnonzero(impossible):
            dropped[f"impossible values of {grid.names[column]}"] += int(impossible[column])
        if missing.all():
            dropped["stays with no measurement"] += 1
        else:
            yield replace(stay, values=values)
