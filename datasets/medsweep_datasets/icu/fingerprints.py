"""Hashes that tell the same stay in two data sets, whatever its ids, its times and the names of its variables.

A variable's series is hashed by its first values in order of time, without repeats. A series gets a hash only if
it is too varied to recur by chance.
"""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from medsweep_datasets.icu.preprocessing import Variable
from medsweep_datasets.icu.source import RawStay
from medsweep_datasets.raw.names import plain

# Manifests store these hashes. Changing how a series is hashed hides every overlap with earlier data sets.
VALUES_HASHED = 24
HASHES_A_STAY = 3
FEWEST_BITS = 40

_THOUSANDTHS = 1000
_MOST_CELLS = 2**22  # of a stay, to bound the memory


class Fingerprints:
    def __init__(self, names: Sequence[str]) -> None:
        self._halves = np.array([zlib.crc32(plain(name).encode()) % 2 for name in names])
        self._stays: dict[str, tuple[str, list[str]]] = {}  # the hash of all its series, and those that may be kept

    def of_each(self, stays: Iterable[RawStay]) -> Iterator[RawStay]:
        """Passes on the stays, and notes their hashes."""
        for stay in stays:
            self._stays[stay.id] = self._hashes(stay)
            yield stay

    def by_patient(self, stays_of: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        """A stay keeps its smallest hashes, so that most remain when a variable is left out."""
        holders = defaultdict(set)
        for whole, hashes in self._stays.values():
            for one in hashes:
                holders[one].add(whole)

        def kept(stay: str) -> list[str]:
            # A series that different stays share, such as the ward's temperature, says nothing of the patient.
            return [one for one in self._stays[stay][1] if len(holders[one]) == 1][:HASHES_A_STAY]

        found = {patient: sorted({one for stay in stays for one in kept(stay)}) for patient, stays in stays_of.items()}
        return {patient: hashes for patient, hashes in sorted(found.items()) if hashes}

    def _hashes(self, stay: RawStay) -> tuple[str, list[str]]:
        columns, values = _first_changes(stay)
        bits = _bits(columns, values, len(self._halves))
        ends = np.searchsorted(columns, np.arange(len(bits) + 1))

        def hashed(variables: np.ndarray) -> str:
            series = sorted(values[ends[column] : ends[column + 1]].tobytes() for column in variables)
            return hashlib.blake2b(b"|".join(series), digest_size=8).hexdigest()

        hashes = sorted({hashed(column) for column in np.argwhere(bits >= FEWEST_BITS)})[: 2 * HASHES_A_STAY]
        is_varied = bits > 0
        whole = hashed(np.flatnonzero(is_varied))
        if len(hashes) < 2:
            # Short series count together. One half of them outlasts the loss of any variable.
            groups = (is_varied & (self._halves == 0), is_varied & (self._halves == 1), is_varied)
            hashes += [hashed(np.flatnonzero(group)) for group in groups if bits[group].sum() >= FEWEST_BITS]
        return whole, list(dict.fromkeys(hashes))


def _first_changes(stay: RawStay) -> tuple[np.ndarray, np.ndarray]:
    """The column and value of each variable's first changes, by column and then by time."""
    columns, rows = np.nonzero((np.abs(stay.values[: _MOST_CELLS // stay.values.shape[1]]) <= Variable.high).T)
    values = stay.values[rows, columns].astype("<f4") + 0  # adding 0 turns -0.0 into 0.0
    if (np.diff(stay.minutes) <= 0).any():
        values = values[np.lexsort((values, stay.minutes[rows], columns))]
    changes = (np.diff(columns, prepend=-1) != 0) | (np.diff(values, prepend=np.nan) != 0)
    columns, values = columns[changes], values[changes]
    early = np.arange(len(columns)) - np.searchsorted(columns, columns) < VALUES_HASHED
    return columns[early], values[early]


def _bits(columns: np.ndarray, values: np.ndarray, variables: int) -> np.ndarray:
    """A low estimate of the information in each variable's series.

    A new value counts by how far it lies from the one before, or from the trend if that is nearer, in units of the
    series' precision. A value that recurs counts as one bit, and a steady ramp as none.
    """
    exact = values.astype(float)
    step = np.diff(exact, prepend=0) * (np.diff(columns, prepend=-1) == 0)
    surprise = np.minimum(np.abs(step), np.abs(np.diff(step, prepend=0)))

    order = np.lexsort((exact, columns))
    gaps = np.where(np.diff(columns, prepend=-1) == 0, np.diff(exact[order], prepend=0), np.inf)
    precision = np.full(variables, np.inf)
    np.minimum.at(precision, columns[gaps > 0], gaps[gaps > 0])
    # Values with few decimals show their precision. Of others, such as converted ones, the smallest gap must do.
    thousandths, divisor = np.rint(exact * _THOUSANDTHS), np.zeros(variables, np.int64)
    np.gcd.at(divisor, columns, np.rint(step * _THOUSANDTHS).astype(np.int64))
    is_rounded = np.bincount(columns, (thousandths / _THOUSANDTHS).astype(np.float32) != values, variables) == 0
    precision = np.where(is_rounded & (divisor > 0), divisor / _THOUSANDTHS, precision)

    bits = np.log2(1 + surprise / precision[columns])
    recurring = order[gaps == 0]
    bits[recurring] = np.minimum(bits[recurring], 1)
    return np.bincount(columns, bits, variables)
