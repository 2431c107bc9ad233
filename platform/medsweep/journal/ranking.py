from statistics import fmean
from typing import Any

from medsweep.journal.facts import PAPER, Chosen
from medsweep.journal.state import SweepState, TrialRecord

Candidates = dict[str, list[TrialRecord]]  # each configuration's seeds


class Ranking:
    """The one order of a sweep's trials and finalists. The driver chooses by it, and every table follows it."""

    def __init__(self, state: SweepState) -> None:
        self._state = state

    def merit(self, score: Any) -> float:
        """Higher is better, whatever the objective's direction."""
        return score if self._state.created.direction == "max" else -score

    def key(self, trial: TrialRecord) -> tuple[int, float]:
        """The rung that a trial reached, and then its merit there, so that scores of two rungs are never compared."""
        return (0, 0.0) if trial.state == "diverged" else (trial.scored_at, self._state.goal.merit(trial.metrics))

    def leaders(self) -> list[TrialRecord]:
        """The search trials that have a score and have not diverged or failed, best first."""
        valid = [t for t in self._state.search_trials if t.is_ranked and t.state not in ("diverged", "failed")]
        return sorted(valid, key=self.key, reverse=True)

    def finalists(self, unconfirmed: int = 0) -> Candidates:
        """Each candidate's completed seeds, best mean first. With no confirmation, so many leaders stand in."""
        candidates = self._state.confirmations or {trial.id: [trial] for trial in self.leaders()[:unconfirmed]}
        return self._best_first({name: [*filter(_is_complete, seeds)] for name, seeds in candidates.items()})

    def on_folds(self) -> Candidates:
        """Each candidate's completed folds, best mean first."""
        return self._best_first({name: [*filter(_is_complete, folds)] for name, folds in self._state.folds.items()})

    def contenders(self) -> Candidates:
        """The candidates that may win, with the trials that decide: folds, or else seeds, or else the search's own."""
        state = self._state
        candidates = state.folds or state.confirmations or {trial.id: [trial] for trial in state.search_trials}
        barred = PAPER if self.settings_broken_by_paper() else None
        return {name: seeds for name, seeds in candidates.items() if name != barred}

    def best_contender(self) -> str | None:
        """The one with the best mean among those whose trials all completed, whether or not it meets the bounds."""
        whole = {name: trials for name, trials in self.contenders().items() if all(map(_is_complete, trials))}
        seeds = self._state.confirmations
        broken = {name for name in seeds if any(t.state in ("diverged", "failed") for t in seeds[name])}
        return next((name for name in self._best_first(whole) if name not in broken), None)

    def winner(self) -> Chosen | None:
        """The best contender, if it meets the bounds, and its median seed."""
        state, name = self._state, self.best_contender()
        if name is None or not state.goal.is_met(mean_metrics(deciding := self.contenders()[name])):
            return None
        seeds = state.confirmations[name] if state.folds else deciding
        within = [trial for trial in seeds if state.goal.is_met(trial.metrics)] or seeds
        model_trial = sorted(within, key=self.key)[(len(within) - 1) // 2].id  # of two middle seeds, the worse
        if state.chosen and state.chosen.candidate == name and "test" in state.results:
            model_trial = state.chosen.model_trial  # more seeds must not become a way to reopen the test
        return Chosen(name, [trial.id for trial in seeds], model_trial)

    def settings_broken_by_paper(self) -> list[str]:
        """The settings that the sweep fixed and the paper's configuration has otherwise. With any, it cannot win."""
        state = self._state
        paper = state.folds.get(PAPER) or state.confirmations.get(PAPER)
        # A trial holds the fixed values as the config's types made them, where the space holds them as written.
        own = next((trial for trial in state.trials.values() if trial.drawn.candidate != PAPER), None)
        if not (paper and own):
            return []
        fixed = (name for name in state.created.identity["space"] if name not in state.created.swept)
        return [name for name in fixed if paper[0].drawn.config.get(name) != own.drawn.config.get(name)]

    def _best_first(self, candidates: Candidates) -> Candidates:
        means = {name: self._state.goal.merit(mean_metrics(seeds)) for name, seeds in candidates.items() if seeds}
        return {name: candidates[name] for name in sorted(means, key=means.__getitem__, reverse=True)}


def mean_metrics(trials: list[TrialRecord]) -> dict[str, float]:
    """Those that all of them have."""
    names = (name for name in trials[0].metrics if all(name in trial.metrics for trial in trials))
    return {name: fmean(trial.metrics[name] for trial in trials) for name in names}


def _is_complete(trial: TrialRecord) -> bool:
    return trial.state == "completed" and trial.is_ranked
