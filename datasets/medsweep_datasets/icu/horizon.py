"""What a prediction of a stay's outcome may see.

Every stay is predicted at one time, the horizon, from all its steps before then. A stay that is over by then is
left out: any cut of it would show its length, and the length often gives the outcome away.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.stays import OUTCOMES, UNKNOWN_OUTCOME, grid_of, stays_of_split
from medsweep_datasets.shards.loading import Shards
from medsweep_datasets.shards.manifest import Manifest, Split

ENOUGH_STAYS = 10  # of each outcome in each split, or a quarter of them where that is fewer


@dataclass(frozen=True)
class Cohort:
    """The stays of a split that have a known outcome and are still going at the horizon."""

    ids: list[str]  # of each stay's patient
    values: np.ndarray  # (stays, steps before the horizon, variables)
    died: np.ndarray  # (stays,), bool
    ended: int  # how many more have a known outcome, and were over by then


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
    known, going = stays.died != UNKNOWN_OUTCOME, latest_horizons(data.manifest, stays.lengths) >= steps
    chosen = np.flatnonzero(known & going)[:most]
    return Cohort(
        ids=[stays.ids[stay] for stay in chosen],
        values=stays.values[stays.starts[chosen, None] + np.arange(steps)],
        died=stays.died[chosen] == 1,
        ended=int((known & ~going).sum()),
    )


def require_enough_stays(data: Shards, steps: int, remedy: Callable[[int], str]) -> None:
    """Refuse a horizon that leaves a split too few deaths or survivors. The test split stays unopened.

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
    listed, lengths = data.manifest.stay_lengths, {}
    for split, outcomes in listed.items():
        for outcome in OUTCOMES:
            steps, stays = np.array(outcomes.get(outcome, []), np.int64).reshape(-1, 2).T
            lengths[split, outcome] = steps.repeat(stays)
    # Without that list, only the splits that may be opened can be counted.
    for opened in () if listed else ("train", "validation"):
        pairs = [(shard["lengths"].copy(), shard["died"].copy()) for shard in data.read(opened)]
        steps, died = map(np.concatenate, zip(*pairs, strict=True))
        lengths |= {(opened, outcome): steps[died == label] for outcome, label in OUTCOMES.items()}
    return {group: latest_horizons(data.manifest, steps) for group, steps in lengths.items() if len(steps)}
