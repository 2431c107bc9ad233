"""What a data set's labels are. Shards of format 1 have only `died`, and are migrated here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from medsweep_datasets.shards.manifest import Manifest

EVENTS, NON_EVENTS, LABELLED, UNLABELLED = "events", "non-events", "labelled stays", "unlabelled stays"


@dataclass(frozen=True)
class Outcome:
    """A yes-or-no ("binary") or a number, for each stay or for each of its steps."""

    name: str
    kind: Literal["binary", "number"] = "binary"
    per_step: bool = False

    @property
    def is_binary_per_stay(self) -> bool:
        return self.kind == "binary" and not self.per_step

    @property
    def is_death(self) -> bool:
        """By its name. Any other outcome of a stay may show in that stay's later rows."""
        return self.is_binary_per_stay and bool(re.search("died|dead|death|mortality|expire|surviv", self.name.lower()))

    @property
    def output(self) -> str:
        """What a model calls its prediction of it."""
        return "risk" if self.kind == "binary" else "prediction"

    def groups(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Which of these labels lie in each group that a split needs for a score."""
        if self.kind == "binary":
            return {EVENTS: labels == 1, NON_EVENTS: labels == 0}
        return {"labelled steps" if self.per_step else LABELLED: ~np.isnan(labels)}

    def task(self, hours: float, patients: int | None, stays: int, labels: np.ndarray) -> str:
        """A sentence on what is predicted, from when and in whom. `patients` is None where they are not known."""
        what = f"{self.name} ({'yes or no' if self.kind == 'binary' else 'a number'})"
        when = "at each step, from the stay so far" if self.per_step else f"from a stay's first {hours:g} hours"
        whom = (
            f"{len(labels):,} steps of " * self.per_step
            + f"{stays:,} stays"
            + f" of {patients or 0:,} patients" * bool(patients)
        )
        events = f", with {int((labels == 1).sum()):,} events" * (self.kind == "binary")
        return f"{what} is predicted {when}, in {whom}{events}"


def outcome_of(manifest: Manifest) -> Outcome | None:
    """Named as the user spells it. None if no stay has a label."""
    if "outcome" in manifest.settings:
        stored = manifest.settings["outcome"]
        return stored and Outcome(**{**stored, "name": manifest.layout.get("outcome", stored["name"])})
    if any(counts.get("deaths") or counts.get("survivors") for counts in manifest.counts.values()):
        return Outcome(manifest.layout.get("columns", {}).get("label") or "death")
    return None


def label_counts(manifest: Manifest, split: str) -> dict[str, int]:
    """For each of `Outcome.groups`."""
    outcome, counts = outcome_of(manifest), manifest.counts[split]
    if "outcome" not in manifest.settings:
        counts = {EVENTS: counts.get("deaths", 0), NON_EVENTS: counts.get("survivors", 0)}
    return {group: counts[group] for group in outcome.groups(np.zeros(0))} if outcome else {}


def labels_in(shard: Mapping[str, np.ndarray]) -> np.ndarray:
    """float32, and NaN where unknown."""
    if "labels" in shard:
        return shard["labels"].copy()
    return np.where(shard["died"] < 0, np.nan, shard["died"]).astype(np.float32)
