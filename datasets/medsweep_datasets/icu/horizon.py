"""What a prediction of a stay's outcome may see.

Every stay is predicted at one time, the horizon, from all its steps before then. A stay that is over by then is
left out: any cut of it would show its length, and the length often gives the outcome away.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.outcome import UNLABELLED, Outcome, labels_in, outcome_of
from medsweep_datasets.icu.preprocessing import Grid, step_inputs
from medsweep_datasets.icu.stays import grid_of, require_binary_per_stay, stays_of_split
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import Manifest, Split
from medsweep_datasets.shards.units import unit_of

ENOUGH_STAYS = 10  # of each outcome in each split, or a quarter of them where that is fewer


@dataclass(frozen=True)
class Cohort:
    """The stays of a split that have a known outcome and are still going at the horizon."""

    ids: list[str]  # of each stay's patient
    values: np.ndarray  # (stays, steps before the horizon, variables)
    observed: np.ndarray  # the same
    static: np.ndarray  # (stays, columns)
    labels: np.ndarray  # (stays,)
    outcome: Outcome | None
    ended: int  # how many more have a known outcome, and were over by then

    @property
    def inputs(self) -> np.ndarray:
        return step_inputs(self.values, self.observed, self.static[:, None])

    @property
    def died(self) -> np.ndarray:
        """A yes-or-no outcome, as booleans."""
        require_binary_per_stay(self.outcome)
        return self.labels == 1


def steps_in(grid: Grid, hours: float) -> int:
    """The whole steps in so many hours."""
    return math.floor(round(hours * 60 / grid.step_minutes, 6))


def default_horizon(data: Shards) -> int:
    """The data set's own horizon, in steps."""
    return steps_in(grid_of(data), data.manifest.settings["probe_hours"])


def latest_horizons(manifest: Manifest, lengths: np.ndarray) -> np.ndarray:
    """For stays of these lengths, the latest horizon at which each is still going.

    A stay ends within its last step, so that step is never seen. The exception is a record that was cut at a set
    time: where the publisher guarantees a length, or where every stay has the same.
    """
    guaranteed, counts = Grid.from_dict(manifest.settings["grid"]).min_steps, manifest.counts.values()
    longest = max(count["longest stay"] for count in counts)
    if all(count["steps"] == count["stays"] * longest for count in counts):
        return lengths
    return np.maximum(lengths - 1, guaranteed if guaranteed > 1 else 0)


def cohort_at(data: Shards, split: Split, steps: int, most: int | None = None) -> Cohort:
    """The stays to fit or score at a horizon of `steps`, or the first `most` of them, which are a random sample."""
    stays = stays_of_split(data, split)
    if stays.outcome and stays.outcome.per_step:
        raise InputError(f"{stays.outcome.name} has a label for each step, and none for a stay. Use `load_stays`.")
    known, going = ~np.isnan(stays.labels), latest_horizons(data.manifest, stays.lengths) >= steps
    chosen = np.flatnonzero(known & going)[:most]
    rows = stays.starts[chosen, None] + np.arange(steps)
    return Cohort(
        ids=[stays.ids[stay] for stay in chosen],
        values=stays.values[rows],
        observed=stays.observed[rows],
        static=stays.static[chosen],
        labels=stays.labels[chosen],
        outcome=stays.outcome,
        ended=int((known & ~going).sum()),
    )


def task_of(data: Shards, steps: int, ids: Sequence[str], stays: int, labels: np.ndarray) -> str:
    """`Outcome.task` for the cases that were scored, given each one's patient and label."""
    outcome, patients = outcome_of(data.manifest), len(set(ids)) if unit_of(data.manifest) == "patients" else None
    assert outcome
    return outcome.task(steps * grid_of(data).step_minutes / 60, patients, stays, labels)


def require_enough_stays(data: Shards, steps: int, remedy: Callable[[int], str]) -> None:
    """Refuse a horizon that leaves a split too few of an outcome's groups. The test split stays unopened.

    `remedy` is a sentence that says how to choose an earlier horizon, given its steps.
    """
    groups = data.cached(_latest_horizons_by_outcome)

    def shortfall(horizon: int) -> str | None:
        for (split, outcome), latest in groups.items():
            if (left := (latest >= horizon).sum()) < min(ENOUGH_STAYS, len(latest) / 4):
                return f"only {left} of the {split} split's {len(latest)} {outcome}"
        return None

    if too_few := shortfall(steps):
        keeps_half = max(1, min(int(np.sort(latest)[len(latest) // 2]) for latest in groups.values()))
        advice = remedy(keeps_half)
        if shortfall(keeps_half):
            advice = "Too many are over within their first step, so prepare the data with a shorter --step."
        raise InputError(
            f"Outcomes in {data.manifest.name} are predicted {steps * grid_of(data).step_minutes / 60:g} hours after "
            f"admission, and {too_few} are still there then. Stays that are over cannot be scored, since their "
            f"length would give the outcome away. {advice}"
        )


def _latest_horizons_by_outcome(data: Shards) -> dict[tuple[str, str], np.ndarray]:
    listed, outcome, lengths = data.manifest.stay_lengths, outcome_of(data.manifest), {}
    assert outcome
    for split, groups in listed.items():
        for group in (group for group in groups if group != UNLABELLED):
            steps, stays = np.array(groups[group], np.int64).reshape(-1, 2).T
            lengths[split, group] = steps.repeat(stays)
    # Without that list, only the splits that may be opened can be counted.
    for opened in () if listed else ("train", "validation"):
        pairs = [(shard["lengths"].copy(), labels_in(shard)) for shard in data.read(opened)]
        steps, labels = map(np.concatenate, zip(*pairs, strict=True))
        lengths |= {(opened, group): steps[is_in] for group, is_in in outcome.groups(labels).items()}
    return {group: latest_horizons(data.manifest, steps) for group, steps in lengths.items() if len(steps)}
