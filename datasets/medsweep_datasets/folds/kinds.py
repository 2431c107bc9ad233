"""How each kind of shard is taken apart by patient, and counted again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from medsweep_datasets.cardiac import patients as cardiac
from medsweep_datasets.icu import stays
from medsweep_datasets.icu.census import Census
from medsweep_datasets.icu.outcome import EVENTS, NON_EVENTS, labels_in, outcome_of
from medsweep_datasets.scans import stacks
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import Split

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Outline:
    """What a fold's manifest needs of one patient."""

    stratum: int | None  # None if there is nothing to score them on, so that they always train
    sizes: Any


class Kind(Protocol):
    def by_patient(self, split: Split) -> Iterator[list[Arrays]]: ...

    def outline(self, shards: list[Arrays]) -> Outline: ...

    def counted(self, outlines: Sequence[Outline]) -> tuple[dict[str, int], dict[str, list[list[int]]]]:
        """A split's `counts` and `stay_lengths`."""

    def placed(self, shards: list[Arrays], place: int, is_scored: bool) -> Iterator[Arrays]:
        """As the shards of the patient at this place in a split."""


class Stays:
    def __init__(self, data: Shards) -> None:
        self._data, self._outcome = data, outcome_of(data.manifest)

    def by_patient(self, split: Split) -> Iterator[list[Arrays]]:
        for _, own in groupby(self._each_stay(split), key=lambda pair: pair[0]):
            yield [stay for _, stay in own]

    def outline(self, shards: list[Arrays]) -> Outline:
        sizes = [(int(stay["lengths"][0]), stay["labels"]) for stay in shards]
        census = self._census(sizes)
        return Outline(census.stratum(census.steps), sizes)

    def counted(self, outlines: Sequence[Outline]) -> tuple[dict[str, int], dict[str, list[list[int]]]]:
        census = self._census([stay for outline in outlines for stay in outline.sizes])
        counts = census.counts(census.steps)
        if "outcome" not in self._data.manifest.settings:  # as shards of format 1 name them
            counts |= {"deaths": counts.get(EVENTS, 0), "survivors": counts.get(NON_EVENTS, 0)}
        return counts, census.lengths(census.steps)

    def placed(self, shards: list[Arrays], place: int, is_scored: bool) -> Iterator[Arrays]:
        return ({**stay, "patient": np.array([place])} for stay in shards)

    def _census(self, sizes: Sequence[tuple[int, np.ndarray]]) -> Census:
        steps, labels = ({str(number): size[part] for number, size in enumerate(sizes)} for part in (0, 1))
        return Census(self._outcome, steps, labels, {})  # type: ignore[arg-type]

    def _each_stay(self, split: Split) -> Iterator[tuple[int, Arrays]]:
        count, is_per_step = 0, bool(self._outcome and self._outcome.per_step)
        for shard in self._data.read(split):
            lengths, labels = shard["lengths"], labels_in(shard)
            patients = shard.get("patient", np.arange(count, count := count + len(lengths)))
            for number, end in enumerate(np.cumsum(lengths)):
                steps, own = slice(end - lengths[number], end), slice(number, number + 1)
                stay = {name: shard[name][steps] for name in ("values", "observed")}
                stay |= {name: shard[name][own] for name in ("lengths", "static") if name in shard}
                yield patients[number], {**stay, "labels": labels[steps if is_per_step else own]}


class Hearts:
    def __init__(self, data: Shards) -> None:
        self._data = data

    def by_patient(self, split: Split) -> Iterator[list[Arrays]]:
        return ([shard] for shard in self._data.read(split))

    def outline(self, shards: list[Arrays]) -> Outline:
        (heart,) = shards
        return Outline(heart["group"].item(), _slices(shards) | {"with a cine": int(len(heart["frames"]) > 2)})

    def counted(self, outlines: Sequence[Outline]) -> tuple[dict[str, int], dict[str, list[list[int]]]]:
        return {name: sum(outline.sizes[name] for outline in outlines) for name in outlines[0].sizes}, {}

    def placed(self, shards: list[Arrays], place: int, is_scored: bool) -> Iterator[Arrays]:
        return iter(shards)


class Scans(Hearts):
    def by_patient(self, split: Split) -> Iterator[list[Arrays]]:
        return (list(own) for _, own in groupby(self._data.read(split), key=lambda shard: shard["patient"].item()))

    def outline(self, shards: list[Arrays]) -> Outline:
        has_masks = any(len(shard["labelled"]) for shard in shards)
        return Outline(0 if has_masks else None, _slices(shards) | {"with masks": int(has_masks), "scans": len(shards)})

    def placed(self, shards: list[Arrays], place: int, is_scored: bool) -> Iterator[Arrays]:
        for shard in shards:
            if is_scored and len(shard["original_masks"]) < len(shard["labelled"]):
                shard = shard | self._originals(shard)
            yield {**shard, "patient": np.array([place])}

    def _originals(self, shard: Arrays) -> Arrays:
        """A training patient's files are not kept, so the model's own grid stands in for theirs."""
        view = stacks.view_of(self._data)
        return {
            "original_images": np.moveaxis(shard["frames"][shard["labelled"]], 1, -1).astype(np.float32),
            "original_masks": np.array(view.labels, view.label_type)[np.moveaxis(shard["masks"], 1, -1)],
            "spacing": np.array([view.pixel_mm, view.pixel_mm, shard["spacing"][2]], shard["spacing"].dtype),
        }


def _slices(shards: list[Arrays]) -> dict[str, int]:
    counts = Counter({"patients": 1})
    for shard in shards:
        frames, slices = shard["frames"].shape[:2]
        counts.update({"labelled slices": len(shard["labelled"]) * slices, "all slices": frames * slices})
    return dict(counts)


KINDS: dict[str, type[Stays] | type[Hearts]] = {stays.KIND: Stays, cardiac.KIND: Hearts, stacks.KIND: Scans}
