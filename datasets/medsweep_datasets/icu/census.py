"""What a manifest and `prepare` say of a cohort's stays and labels."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from medsweep_datasets.icu.horizon import latest_horizons, steps_in
from medsweep_datasets.icu.outcome import UNLABELLED, Outcome
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.shards.manifest import Manifest


@dataclass(frozen=True)
class Census:
    """Each mapping is by stay. A stay has one label, or one for each step, and NaN for an unknown one."""

    outcome: Outcome | None
    steps: Mapping[str, int]
    labels: Mapping[str, np.ndarray]
    patients: Mapping[str, str]

    def labels_of(self, stays: Collection[str]) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.float32), *map(self.labels.__getitem__, stays)])

    def stratum(self, stays: Collection[str]) -> int:
        """Of a patient with these stays: -1 with no label, 1 with an event, and else 0."""
        labels = self.labels_of(stays)
        if self.outcome is None or np.isnan(labels).all():
            return -1
        return int(self.outcome.kind == "binary" and (labels == 1).any())

    def counts(self, stays: Collection[str]) -> dict[str, int]:
        groups = self.outcome.groups(self.labels_of(stays)) if self.outcome else {}
        return {
            "stays": len(stays),
            **{group: int(is_in.sum()) for group, is_in in groups.items()},
            UNLABELLED: len(stays) - len(self._labelled(stays)),
            "steps": sum(self.steps[stay] for stay in stays),
            "longest stay": max((self.steps[stay] for stay in stays), default=0),
        }

    def lengths(self, stays: Collection[str]) -> dict[str, list[list[int]]]:
        """For each group of a stay's outcome, pairs of a length and the number of such stays."""
        if not self.outcome or self.outcome.per_step:
            return {}
        labels, steps = self.labels_of(stays), np.array([self.steps[stay] for stay in stays])
        groups = self.outcome.groups(labels) | {UNLABELLED: np.isnan(labels)}
        return {group: sorted(map(list, Counter(steps[is_in].tolist()).items())) for group, is_in in groups.items()}

    def task(self, manifest: Manifest) -> Iterator[str]:
        """What is predicted and when, and how many stays are over by then."""
        if not (self.outcome and (known := self._labelled(self.steps))):
            return
        hours, scored, more = manifest.settings["probe_hours"], known, ""
        if not self.outcome.per_step:
            latest = latest_horizons(manifest, np.array([self.steps[stay] for stay in known]))
            is_over = latest < steps_in(Grid.from_dict(manifest.settings["grid"]), hours)
            scored = [stay for stay, over in zip(known, is_over, strict=True) if not over]
            more = " A sweep's probe_hours sets another time."
            if is_over.any():
                events = int((self.labels_of(known)[is_over] == 1).sum())
                with_events = f", with {events:,} events," * (self.outcome.kind == "binary")
                more = f" Another {is_over.sum():,} stays{with_events} are over by then and are not scored.{more}"
        labels, patients = self.labels_of(scored), len({self.patients.get(stay) for stay in scored} - {None})
        yield f"Outcome: {self.outcome.task(hours, patients, len(scored), labels[~np.isnan(labels)])}.{more}"

    def _labelled(self, stays: Collection[str]) -> list[str]:
        return [stay for stay in stays if not np.isnan(self.labels[stay]).all()]
