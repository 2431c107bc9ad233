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
        return (0, 0.0) if trial.state == "diverged" else (trial.scored_at, self.merit(trial.score))

    def leaders(self) -> list[TrialRecord]:
        """The search trials that have a score and have not diverged or failed, best first."""
        valid = [t for t in self._state.search_trials if t.is_ranked and t.state not in ("diverged", "failed")]
        return sorted(valid, key=self.key, reverse=True)

    def finalists(self, unconfirmed: int = 0) -> Candidates:
        """Each candidate's completed seeds, best mean first. With no confirmation, so many leaders stand in."""
        candidates = self._state.confirmations or {trial.id: [trial] for trial in self.leaders()[:unconfirmed]}
        return self._best_first({name: [*filter(_is_complete, seeds)] for name, seeds in candidates.items()})

    def contenders(self) -> Candidates:
        """The candidates that may win. With no confirmation, each search trial is one."""
        candidates = self._state.confirmations or {trial.id: [trial] for trial in self._state.search_trials}
        barred = PAPER if self.settings_broken_by_paper() else None
        return {name: seeds for name, seeds in candidates.items() if name != barred}

    def winner(self) -> Chosen | None:
        """The contender with the best mean among those whose seeds all completed, and its median seed."""
        state = self._state
        whole = {name: seeds for name, seeds in self.contenders().items() if all(map(_is_complete, seeds))}
        if not whole:
            return None
        name, seeds = next(iter(self._best_first(whole).items()))
        model_trial = sorted(seeds, key=self.key)[(len(seeds) - 1) // 2].id  # of two middle seeds, the worse
        if state.chosen and state.chosen.candidate == name and "test" in state.results:
            model_trial = state.chosen.model_trial  # more seeds must not become a way to reopen the test
        return Chosen(name, [trial.id for trial in seeds], model_trial)

    def settings_broken_by_paper(self) -> list[str]:
        """The settings that the sweep fixed and the paper's configuration has otherwise. With any, it cannot win."""
        state, paper = self._state, self._state.confirmations.get(PAPER)
        # A trial holds the fixed values as the config's types made them, where the space holds them as written.
        own = next((trial for trial in state.trials.values() if trial.drawn.candidate != PAPER), None)
        if not (paper and own):
            return []
        fixed = (name for name in state.created.identity["space"] if name not in state.created.swept)
        return [name for name in fixed if paper[0].drawn.config.get(name) != own.drawn.config.get(name)]

    def _best_first(self, candidates: Candidates) -> Candidates:
        means = {name: fmean(self.merit(seed.score) for seed in seeds) for name, seeds in candidates.items() if seeds}
        return {name: candidates[name] for name in sorted(means, key=means.__getitem__, reverse=True)}


def _is_complete(trial: TrialRecord) -> bool:
    return trial.state == "completed" and trial.is_ranked
