"""Static inputs: what is known of a stay at admission, such as age and sex, as numbers for a model."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, pstdev

import numpy as np

from medsweep_datasets.icu.scaling import FEWEST_PATIENTS
from medsweep_datasets.icu.static_input import StaticInput
from medsweep_datasets.icu.stays import grid_of
from medsweep_datasets.raw.names import plain
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import Manifest

StaticValues = Mapping[str, Mapping[str, float | str]]  # by name and then by stay: all numbers, or all categories


def static_inputs_of(manifest: Manifest) -> list[StaticInput]:
    return [StaticInput(**fields) for fields in manifest.settings.get("static", ())]


def static_columns(data: Shards) -> dict[str, StaticInput]:
    """By their column in a model's rows, which is their name unless a variable has it too."""
    taken = {"stay", "minute", *map(plain, grid_of(data).names)}
    return {"static_" * (one.name in taken) + one.name: one for one in static_inputs_of(data.manifest)}


def static_width(manifest: Manifest) -> int:
    return sum(len(one.columns) for one in static_inputs_of(manifest))


def fit_static(values: StaticValues, patients: Sequence[Sequence[str]]) -> dict[str, StaticInput]:
    """By the name in `values`, on these training patients' stays. What too few of them have is left out."""
    fitted = {}
    for name in sorted(values, key=plain):
        of_patients = [[values[name][stay] for stay in stays if stay in values[name]] for stays in patients]
        numbers = [float(np.float32(value)) for own in of_patients for value in own if not isinstance(value, str)]
        counts = Counter(value for own in of_patients for value in set(own))
        commonest = {value for value, _ in counts.most_common(1)}
        differing = sum(not commonest.issuperset(own) for own in of_patients)
        if sum(map(bool, of_patients)) < FEWEST_PATIENTS or 0 < differing < FEWEST_PATIENTS:
            continue  # a model would learn the outcome of the few who differ
        if numbers:
            mean, std = np.array([fmean(numbers), pstdev(numbers) or 1], np.float32).tolist()
            fitted[name] = StaticInput(plain(name), mean=mean, std=std)
        elif common := sorted(str(category) for category, count in counts.items() if count >= FEWEST_PATIENTS):
            fitted[name] = StaticInput(plain(name), common)
    return fitted


def encode_static(inputs: Mapping[str, StaticInput], values: StaticValues, stays: Iterable[str]) -> np.ndarray:
    """(stays, columns)."""
    rows = [[cell for name, one in inputs.items() for cell in one.encode(values[name].get(stay))] for stay in stays]
    return np.array(rows, np.float32)
