from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from medsweep.journal import facts
from medsweep.journal.conclusion import Conclusion
from medsweep.journal.facts import SCORING_RULES, Drawn, Fact, Reported, TrialState
from medsweep.space.conditions import applies
from medsweep.space.goal import Bound, Goal

WINNER_ROW = "winner"
MODEL_ROW = "winner's median seed"
PAPER_ROW = "paper's configuration"


@dataclass
class TrialRecord:
    """All that the journal says of one trial."""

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
    metrics: dict[str, float] = field(default_factory=dict)  # all of them there
    untrained_score: float | None = None  # where the recipe reports one
    measurements: list[facts.Measured] = field(default_factory=list)
    has_figures: bool = False
    is_retraining: bool = False  # it had completed, and lost its weights
    is_exported: bool = False
    outdated_reports: int = 0  # how many of its first reports were scored by an earlier release's rules
    is_ranked: bool = False  # whether `score` compares with the other trials'

    @property
    def current_reports(self) -> list[Reported]:
        return self.reports[self.outdated_reports :]

    @property
    def id(self) -> str:
        return self.drawn.trial

    @property
    def is_live(self) -> bool:
        return self.state in ("running", "paused")

    @property
    def hardware(self) -> list[str]:
        """Each device, precision and path that has trained it."""
        return list(dict.fromkeys(report.hardware for report in self.reports if report.hardware))

    @property
    def reused_from(self) -> str | None:
        return next((report.reused_from for report in self.reports if report.reused_from), None)

    @property
    def curve(self) -> dict[int, dict[str, float]]:
        """Its metrics at each rung."""
        return {report.step: report.metrics for report in self.current_reports if report.metrics}

    def measured(self, split: str, rows: int, untrained: bool) -> facts.Measured | None:
        return next((m for m in self.measurements if (m.split, m.rows, m.untrained) == (split, rows, untrained)), None)


class SweepState:
    """What follows from a journal's facts, the first of which is `Created`.

    While a new winner is being scored and exported, `chosen`, `results`, `exported` and `registered` are still the
    earlier winner's. Only the driver, which sets `shows_latest`, sees the unfinished ones.
    """

    def __init__(self, history: Iterable[Fact]) -> None:
        created, *rest = history
        assert isinstance(created, facts.Created)
        self.created, self.updated = created, created.time
        self.objective: str = created.identity["objective"]
        self.goal = Goal(self.objective, created.direction, [*map(Bound.of, created.identity.get("require") or ())])
        self.lessons: list[facts.Learnt] = []
        self.is_exhausted = False
        self.fold_count = 0  # that was last asked for
        self.accepted_sources: list[str] = [created.identity["source"]]
        self.started: facts.Started | None = None
        self.ended: facts.Ended | None = None
        self.out_of_time: facts.OutOfTime | None = None
        self.trials: dict[str, TrialRecord] = {}
        self.parent_run_id: str | None = None
        self.experiment_id: str | None = None
        self.usage: list[facts.Used] = []
        self.scoring_rules = created.scoring_rules  # of its trials' scores
        self.has_inherited = False
        self.exact_rows = 0  # of the exact scores that were last asked for and exist
        self.registrations: dict[str, list[facts.Registered]] = {}  # of each trial that has won, oldest first
        self.shows_latest = False
        self.latest = self._whole = Conclusion()
        self._conclusions: dict[str, Conclusion] = {}  # by the model's trial
        for fact in rest:
            self.apply(fact)

    def apply(self, fact: Fact) -> None:
        self.updated = fact.time
        match fact:
            case facts.Started():
                self.started, self.ended, self.fold_count = fact, None, fact.folds or self.fold_count
                if fact.scoring_rules != self.scoring_rules:
                    self._change_rules(fact.scoring_rules)
                if any(m.rows == fact.exact_rows for trial in self.trials.values() for m in trial.measurements):
                    self.exact_rows = fact.exact_rows
                self.accepted_sources += [fact.accepted_source] if fact.accepted_source else []
            case facts.Inherited():
                self.has_inherited = True
            case Drawn():
                space = {} if fact.candidate == facts.PAPER else self.created.identity["space"]
                settings = {name: value for name, value in fact.config.items() if applies(name, space, fact.config)}
                self.trials[fact.trial] = TrialRecord(fact, self.started.provenance if self.started else {}, settings)
                self.out_of_time = self.out_of_time if fact.candidate else None
            case facts.OutOfTime():
                self.out_of_time = fact
            case Reported():
                self._apply_report(self.trials[fact.trial], fact)
            case facts.Promoted():
                self.trials[fact.trial].state = "running"
            case facts.Pruned():
                self.trials[fact.trial].state, self.trials[fact.trial].checkpoint = "pruned", 0
            case facts.Exhausted():
                self.is_exhausted = True
            case facts.Learnt():
                self.lessons.append(fact)
            case facts.Retried():
                trial = self.trials[fact.trial]
                trial.state, trial.step, trial.error = "running", trial.checkpoint, None
            case facts.WeightsLost():
                self._retrain(self.trials[fact.trial])
            case facts.Tracked(trial=None):
                self.parent_run_id, self.experiment_id = fact.run_id, fact.experiment_id
            case facts.Tracked(trial=str(name)):
                self.trials[name].run_id = fact.run_id
            case facts.Used():
                self.usage.append(fact)
            case facts.Chosen():
                self.latest = self._conclusions.get(fact.model_trial, Conclusion()).with_seeds(fact)
                self._conclusions[fact.model_trial] = self.latest
            case facts.Evaluated():
                self.latest.results[fact.split] = fact
                self.latest.evaluated_seeds[fact.split] = self.latest.chosen.trials if self.latest.chosen else []
                self.latest.scoring_rules[fact.split] = self.scoring_rules
            case facts.Measured():
                self.trials[fact.trial].measurements.append(fact)
                self.exact_rows = fact.rows
            case facts.FiguresStored():
                self.trials[fact.trial].has_figures = True
            case facts.Exported():
                self.latest.exported, self.trials[fact.trial].is_exported = fact, True
            case facts.Registered():
                self._apply_registration(fact)
            case facts.Ended():
                self.ended = fact
                self._whole = self.latest if fact.state == "finished" else self._whole
        if self.latest is not self._whole and self.latest.can_replace(self._whole):
            self._whole = self.latest

    @property
    def chosen(self) -> facts.Chosen | None:
        return self._shown.chosen

    @property
    def results(self) -> dict[str, facts.Evaluated]:
        return self._shown.results

    @property
    def evaluated_seeds(self) -> dict[str, list[str]]:
        return self._shown.evaluated_seeds

    @property
    def exported(self) -> facts.Exported | None:
        return self._shown.exported

    @property
    def registered(self) -> facts.Registered | None:
        return self._shown.registered

    @property
    def model_uri(self) -> str | None:
        """None until the model is registered, and once a user has deleted its version."""
        return self.registered.model_uri if self.registered and not self.registered.is_deleted else None

    @property
    def has_outdated_scores(self) -> bool:
        """Whether any score or interval on show was made by the rules of an earlier release."""
        rules = [self.scoring_rules, *(self._shown.scoring_rules[split] for split in self.results)]
        return min(rules) < SCORING_RULES

    @property
    def search_trials(self) -> list[TrialRecord]:
        return [trial for trial in self.trials.values() if trial.drawn.candidate is None]

    @property
    def confirmations(self) -> dict[str, list[TrialRecord]]:
        """Each candidate's seeds."""
        return _by_candidate(trial for trial in self.trials.values() if not trial.drawn.fold)

    @property
    def folds(self) -> dict[str, list[TrialRecord]]:
        """Each candidate's trial on each fold."""
        return _by_candidate(t for t in self.trials.values() if t.drawn.fold and t.drawn.fold[1] == self.fold_count)

    @property
    def data_seen(self) -> list[str]:
        """The digests of all data that its choice depends on."""
        learnt_from = (digest for lesson in self.lessons for digest in lesson.data_seen)
        return [*dict.fromkeys([self.created.identity["data"], *learnt_from, *self.created.pretrained_data])]

    @property
    def pretrained(self) -> str | None:
        """The version and digest of the model that its trials start from."""
        return self.created.identity.get("pretrained")

    @property
    def tuning_cost(self) -> tuple[int, float]:
        """Its trials and device hours, with those of the sweeps that it built on."""
        trials, hours = sum(one.trials for one in self.lessons), sum(one.device_hours for one in self.lessons)
        return len(self.trials) + trials, self.device_hours + hours

    @property
    def hardware(self) -> list[str]:
        return sorted({one for trial in self.trials.values() for one in trial.hardware})

    @property
    def device_hours(self) -> float:
        return sum(report.device_seconds for trial in self.trials.values() for report in trial.reports) / 3600

    @property
    def is_finished(self) -> bool:
        return self.ended is not None and self.ended.state == "finished"

    @property
    def identity(self) -> dict[str, Any]:
        """With the source that it last went on with."""
        return {**self.created.identity, "source": self.accepted_sources[-1]}

    @property
    def winning_settings(self) -> dict[str, Any]:
        """The winner's values of the swept settings that apply to it."""
        settings = self.trials[self.chosen.model_trial].settings if self.chosen else {}
        return {name: settings[name] for name in self.created.swept if name in settings}

    def winner_scores(self, split: str) -> list[float]:
        """Of each of the winner's seeds. Empty until that split is scored."""
        return self.results[split].rows[WINNER_ROW]["values"] if split in self.results else []

    def model_score(self, split: str) -> float | None:
        """The score that the registered model advertises: its own."""
        return self.results[split].rows[MODEL_ROW]["values"][0] if split in self.results else None

    @property
    def _shown(self) -> Conclusion:
        return self.latest if self.shows_latest else self._whole

    def _apply_registration(self, registered: facts.Registered) -> None:
        assert self.latest.chosen
        trial = registered.trial or self.latest.chosen.model_trial
        self.registrations.setdefault(trial, []).append(registered)
        for conclusion in (self._conclusions[trial], self._whole):
            if conclusion.chosen and conclusion.chosen.model_trial == trial:
                conclusion.registered = registered

    def _change_rules(self, scoring_rules: int) -> None:
        """Earlier scores stay on record, and rank nothing from here on."""
        self.scoring_rules = scoring_rules
        for trial in self.trials.values():
            trial.outdated_reports, trial.is_ranked, trial.measurements = len(trial.reports), False, []
        for conclusion in self._conclusions.values():
            conclusion.expire_results()

    def _retrain(self, trial: TrialRecord) -> None:
        trial.state, trial.step, trial.checkpoint, trial.is_retraining = "running", 0, 0, True
        if not trial.is_exported:  # a GPU need not give the same weights twice
            for conclusion in self._conclusions.values():
                conclusion.expire_results()

    def _apply_report(self, trial: TrialRecord, report: Reported) -> None:
        if trial.is_retraining:  # its curves are on record, and an exported model keeps the score of its own weights
            has_new_score = report.state == "completed" and not trial.is_exported
            report = replace(report, losses={}, metrics=report.metrics if has_new_score else {})
            trial.is_retraining = report.state in ("running", "failed")
        trial.reports.append(report)
        trial.state, trial.step, trial.error = report.state, report.step, report.error
        if report.state != "failed":
            trial.checkpoint = report.step if report.state in ("running", "paused", "completed") else 0
        if self.objective in report.metrics:
            trial.scored_at, trial.score, trial.is_ranked = report.step, report.metrics[self.objective], True
            trial.metrics, trial.untrained_score = report.metrics, report.metrics.get(f"{self.objective}_untrained")


def _by_candidate(trials: Iterable[TrialRecord]) -> dict[str, list[TrialRecord]]:
    grouped: dict[str, list[TrialRecord]] = {}
    for trial in trials:
        if trial.drawn.candidate is not None:
            grouped.setdefault(trial.drawn.candidate, []).append(trial)
    return grouped
