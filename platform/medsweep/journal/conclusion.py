from dataclasses import dataclass, field, replace

from medsweep.journal.facts import Chosen, Evaluated, Exported, Registered


@dataclass
class Conclusion:
    """A winner, and what has been made of it so far."""

    chosen: Chosen | None = None
    results: dict[str, Evaluated] = field(default_factory=dict)  # by split, as are the next two
    evaluated_seeds: dict[str, list[str]] = field(default_factory=dict)  # empty if the table must be made again
    scoring_rules: dict[str, int] = field(default_factory=dict)
    exported: Exported | None = None
    registered: Registered | None = None

    def with_seeds(self, chosen: Chosen) -> "Conclusion":
        """A copy for the same model among other seeds. Its test stays on record, and is scored again when asked for."""
        kept = {split: evaluated for split, evaluated in self.results.items() if split != "validation"}
        seeds, rules = dict(self.evaluated_seeds), dict(self.scoring_rules)
        return replace(self, chosen=chosen, results=kept, evaluated_seeds=seeds, scoring_rules=rules)

    def is_current(self, split: str) -> bool:
        return self.chosen is not None and split in self.results and self.evaluated_seeds[split] == self.chosen.trials

    def can_replace(self, earlier: "Conclusion") -> bool:
        return all(map(self.is_current, earlier.results)) and bool(self.exported or not earlier.exported)

    def expire_results(self) -> None:
        """They stay on show, and the next driver makes them again."""
        self.evaluated_seeds = {split: [] for split in self.evaluated_seeds}
