"""Measurements that wait on disk, because a stay's rows may lie anywhere in any file."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pandas as pd

from medsweep_datasets.icu.table.ids import grown

RECORDS_AT_ONCE = 1_000_000
LABEL = -1  # in place of a variable
NO_TIME = -(2**62)

RECORD = np.dtype(
    [("stay", "i4"), ("second", "i8"), ("variable", "i2"), ("value", "f4"), ("file", "i2"), ("row", "u4")]
)

_BLOCK = 2**13
_FILLS = {"first": 2**62, "last": -(2**62), "last label": NO_TIME, "count": 0}
_FILLS |= {"least offset": 2**62, "most offset": 0}


class Spool:
    """Runs of records that are sorted by stay, in blocks, so that reading a few stays skips most of the file."""

    def __init__(self, file: IO[bytes], step: int) -> None:
        self._file, self._step, self._waiting = file, step, list[np.ndarray]()
        self._blocks: list[tuple[int, int, int, int]] = []  # first stay, last stay, offset, bytes
        self._columns = {name: np.zeros(0, np.int64) for name in _FILLS}

    def add(self, records: np.ndarray) -> None:
        length = records["stay"].max(initial=-1) + 1
        self._columns = {name: grown(column, length, _FILLS[name]) for name, column in self._columns.items()}
        measured, labels = (records[(records["variable"] == LABEL) == side] for side in (False, True))
        np.minimum.at(self._columns["first"], measured["stay"], measured["second"])
        np.maximum.at(self._columns["last"], measured["stay"], measured["second"])
        np.minimum.at(self._columns["least offset"], measured["stay"], measured["second"] % self._step)
        np.maximum.at(self._columns["most offset"], measured["stay"], measured["second"] % self._step)
        np.maximum.at(self._columns["last label"], labels["stay"], labels["second"])
        np.add.at(self._columns["count"], records["stay"], 1)
        self._waiting.append(records)
        if sum(map(len, self._waiting)) >= RECORDS_AT_ONCE:
            self._write()

    def finish(self) -> pd.DataFrame:
        self._write()
        return self.spans()

    def spans(self) -> pd.DataFrame:
        """For each stay with a measurement: its `first`, `last` and `last label` second, its `count` of records, and
        the `least offset` and `most offset` of a measurement from a whole number of steps.
        """
        spans = pd.DataFrame(self._columns)
        return spans[spans["first"] <= spans["last"]]

    def parts(self, first_stay: int, last_stay: int) -> Iterator[np.ndarray]:
        """The records of these stays and those between, a few at a time."""
        for first, last, offset, size in self._blocks:
            if first <= last_stay and last >= first_stay:
                self._file.seek(offset)
                block = np.frombuffer(self._file.read(size), RECORD)
                yield block[block["stay"].searchsorted(first_stay) : block["stay"].searchsorted(last_stay, "right")]

    def load(self, first_stay: int, last_stay: int) -> np.ndarray:
        return np.concatenate([part.copy() for part in self.parts(first_stay, last_stay)])

    def _write(self) -> None:
        run, self._waiting = np.concatenate([np.zeros(0, RECORD), *self._waiting]), []
        run = run[np.argsort(run["stay"], kind="stable")]
        for block in (run[start : start + _BLOCK] for start in range(0, len(run), _BLOCK)):
            self._blocks.append((int(block["stay"][0]), int(block["stay"][-1]), self._file.tell(), block.nbytes))
            self._file.write(block.tobytes())
