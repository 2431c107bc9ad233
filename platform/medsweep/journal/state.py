from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from medsweep.journal import facts
from medsweep.journal.facts import Drawn, Fact, Reported, TrialState
from medsweep.search.conditions import applies

WINNER_ROW = "winner"
MODEL_ROW = "winner's median seed"
PAPER_ROW = "paper's configuration"


@dataclass
class TrialRecord:
    drawn: Drawn
    provenance: dict[str, str]
    settings: dict[str, Any]  # its configuration, less the conditional settings that do not apply to it
    reports: list[Reported] = field(default_factory=list)
    run_id: str | None = None
    state: TrialState = "running"
    step: int = 0
    checkpoint: int = 0  # 0 means none
    error: str | None = None
    scored_at: int = 0
    score: float | None = None  # at its latest rung
    untrained_score: float | None = None  # where the recipe reports one
    measurements: list[facts.Measured] = field(default_factory=list)
    is_pictured: bool = False

    @property
    def id(self) -> str:
        return self.drawn.trial

    def measured(self, split: str, rows: int, untrained: bool) -> facts.Measured | None:
        return next((m for m in self.measurements if (m.split, m.rows, m.untrained) == (split, rows, untrained)), None)


class SweepState:
    """What follows from a journal's facts, the first of which is `Created`."""

    def __init__(self, history: Iterable[Fact]) -> None:
        created, *rest = history
        assert isinstance(created, facts.Created)
        self.created, self.updated = created, created.time
        self.objective: str = created.identity["objective"]
        self.accepted_sources: list[str] = [created.identity["source"]]
        self.started: facts.Started | None = None
        self.ended: facts.Ended | None = None
        self.out_of_time: facts.OutOfTime | None = None
        self.trials: dict[str, TrialRecord] = {}
        self.parent_run_id: str | None = None
        self.chosen: facts.Chosen | None = None
        self.results: dict[str, facts.Evaluated] = {}
        self.evaluated_seeds: dict[str, list[str]] = {}  # the winner's, in each split's results
        self.exact_rows = 0  # of the exact scores that were last asked for and exist
        self.exported: facts.Exported | None = None
        self.registered: facts.Registered | None = None
        for fact in rest:
            self.apply(fact)

    def apply(self, fact: Fact) -> None:
        self.updated = fact.time
        match fact:
            case facts.Started():
                self.started, self.ended = fact, None
                if any(m.rows == fact.exact_rows for trial in self.trials.values() for m in trial.measurements):
                    self.exact_rows = fact.exact_rows
                self.accepted_sources += [fact.accepted_source] if fact.accepted_source else []
            case Drawn():
                space = {} if fact.candidate == facts.PAPER else self.created.identity["space"]
                settings = {name: value for name, value in fact.config.items() if applies(name, space, fact.config)}
                self.trials[fact.trial] = TrialRecord(fact, self.started.provenance if self.started else {}, settings)
                self.out_of_time = self.out_of_time if fact.candidate else None
            case facts.OutOfTime():
                self.out_of_time = fact
            case Reported():
                self._apply_report(self.trials[fact.trial], fact)
            case facts.Retried():
                trial = self.trials[fact.trial]
                trial.state, trial.step, trial.error = "running", trial.checkpoint, None
            case facts.Tracked(trial=None):
                self.parent_run_id = fact.run_id
            case facts.Tracked(trial=str(name)):
                self.trials[name].run_id = fact.run_id
            case facts.Chosen():
                self.results.pop("validation", None)
                if self.chosen is None or self.chosen.model_trial != fact.model_trial:
                    self.results, self.exported, self.registered = {}, None, None
                self.chosen = fact
            case facts.Evaluated():
                self.results[fact.split] = fact
                self.evaluated_seeds[fact.split] = self.chosen.trials if self.chosen else []
            case facts.Measured():
                self.trials[fact.trial].measurements.append(fact)
                self.exact_rows = fact.rows
            case facts.Pictured():
                self.trials[fact.trial].is_pictured = True
            case facts.Exported():
                self.exported = fact
            case facts.Registered():
                self.registered = fact
            case facts.Ended():
                self.ended = fact

    @property
    def search_trials(self) -> list[TrialRecord]:
        return [trial for trial in self.trials.values() if trial.drawn.candidate is None]

    @property
    def confirmations(self) -> dict[str, list[TrialRecord]]:
        """Each candidate's seeds."""
        seeds: dict[str, list[TrialRecord]] = {}
        for trial in self.trials.values():
            if trial.drawn.candidate is not None:
                seeds.setdefault(trial.drawn.candidate, []).append(trial)
        return seeds

    @property
    def device_hours(self) -> float:
        return sum(report.device_seconds for trial in self.trials.values() for report in trial.reports) / 3600

    def finalists(self, unconfirmed: int) -> dict[str, list[TrialRecord]]:
        """Each candidate's completed seeds. With no confirmation, so many of the search's best stand in."""
        candidates = self.confirmations or {trial.id: [trial] for trial in self.leaders()[:unconfirmed]}
        completed = {name: [t for t in seeds if t.state == "completed"] for name, seeds in candidates.items()}
        return {name: seeds for name, seeds in completed.items() if seeds}

    def merit(self, score: Any) -> float:
        """Higher is better, whatever the objective's direction."""
        return score if self.created.direction == "max" else -score

    def leaders(self) -> list[TrialRecord]:
        """Sound search trials, best first. Scores are compared only at the same rung."""
        sound = [t for t in self.search_trials if t.score is not None and t.state not in ("diverged", "failed")]
        return sorted(sound, key=lambda trial: (-trial.scored_at, -self.merit(trial.score)))

    def model_score(self, split: str) -> float | None:
        """The score that the registered model advertises: its own."""
        return self.results[split].rows[MODEL_ROW]["values"][0] if split in self.results else None

    def _apply_report(self, trial: TrialRecord, report: Reported) -> None:
        trial.reports.append(report)
        trial.state, trial.step, trial.error = report.state, report.step, report.error
        if report.state != "failed":
            trial.checkpoint = report.step if report.state in ("running", "completed") else 0
        if self.objective in report.metrics:
            trial.scored_at, trial.score = report.step, report.metrics[self.objective]
            trial.untrained_score = report.metrics.get(f"{self.objective}_untrained")
