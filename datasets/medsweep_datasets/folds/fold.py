from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from medsweep_datasets.errors import InputError
from medsweep_datasets.folds.kinds import KINDS, Arrays, Kind, Outline
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import OWN_DATA, Split
from medsweep_datasets.shards.splits import joined_by_content, shuffled

_POOLED: tuple[Split, ...] = ("train", "validation")
_SEED = 0


class Fold(Shards):
    """Shards whose validation split is `held_out`, and whose training split is the other patients of those two.

    They keep the scaling of the whole, and cannot read its test split.
    """

    def __init__(self, whole: Shards, held_out: set[str]) -> None:
        self._whole, self._kind, self._loaded = whole, _kind_of(whole), {}
        self._outlines = outlines = whole.cached(_outlines)
        pooled = sorted(outlines, key=lambda patient: outlines[patient].stratum is None)  # labelled ones come first
        splits = {
            "train": [patient for patient in pooled if patient not in held_out],
            "validation": [patient for patient in pooled if patient in held_out],
        }
        counted = {split: self._kind.counted([outlines[id] for id in ids]) for split, ids in splits.items()}
        manifest, lengths = whole.manifest, {split: lengths for split, (_, lengths) in counted.items()}
        self.manifest = replace(
            manifest,
            splits=manifest.splits | splits,
            counts=manifest.counts | {split: counts for split, (counts, _) in counted.items()},
            stay_lengths=manifest.stay_lengths and manifest.stay_lengths | lengths,
        )

    def read(self, split: Split) -> Iterator[Arrays]:
        if split not in _POOLED:
            raise InputError("A fold has no test split.")
        places = {patient: place for place, patient in enumerate(self.manifest.splits[split])}
        for is_unlabelled in sorted({self._outlines[patient].stratum is None for patient in places}):
            for patient, shards in _pooled(self._whole):
                if patient in places and (self._outlines[patient].stratum is None) == is_unlabelled:
                    yield from self._kind.placed(shards, places[patient], is_scored=split == "validation")


def fold_of(data: Shards, number: int, count: int) -> Fold:
    """Each patient with labels is held out in one fold. Strata are dealt out evenly, and copies stay together."""
    outlines, copies = data.cached(_outlines), defaultdict(list)
    originals = joined_by_content({patient: patient for patient in sorted(outlines)}, data.manifest.fingerprints)
    for patient, original in originals.items():
        copies[original].append(patient)
    scored = [one for one, own in copies.items() if all(outlines[patient].stratum is not None for patient in own)]
    if len(scored) < count:
        raise InputError(f"{data.manifest.name} has {len(scored)} patients to hold out, too few for {count} folds.")
    dealt = sorted(shuffled(scored, _SEED, ":folds"), key=lambda patient: outlines[patient].stratum or 0)
    return Fold(data, {patient for original in dealt[number::count] for patient in copies[original]})


def _kind_of(data: Shards) -> Kind:
    if data.manifest.kind == OWN_DATA:
        raise InputError("--folds needs shards, and this sweep's recipe makes its own splits.")
    if data.manifest.kind not in KINDS:
        raise InputError(f"Folds are of patients, and {data.manifest.name} holds {data.manifest.kind}.")
    return KINDS[data.manifest.kind](data)


def _pooled(data: Shards) -> Iterator[tuple[str, list[Arrays]]]:
    for split in _POOLED:
        yield from zip(data.manifest.splits[split], _kind_of(data).by_patient(split), strict=True)


def _outlines(data: Shards) -> dict[str, Outline]:
    kind = _kind_of(data)
    return {patient: kind.outline(shards) for patient, shards in _pooled(data)}
