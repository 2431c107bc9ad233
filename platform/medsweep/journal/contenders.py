"""Which confirmed candidates may win. The paper's configuration may not, where it breaks a fixed setting."""

from medsweep.journal.facts import PAPER
from medsweep.journal.state import SweepState, TrialRecord


def settings_broken_by_paper(state: SweepState) -> list[str]:
    """The settings that `--set`, the preset or the script fixed, and that the paper's configuration has otherwise."""
    paper = state.confirmations.get(PAPER)
    # A trial holds the fixed values as the config's types made them, where the space holds them as written.
    own = next((trial for trial in state.trials.values() if trial.drawn.candidate != PAPER), None)
    if not (paper and own):
        return []
    fixed = (name for name in state.created.identity["space"] if name not in state.created.swept)
    return [name for name in fixed if paper[0].drawn.config.get(name) != own.drawn.config.get(name)]


def contenders(state: SweepState) -> dict[str, list[TrialRecord]]:
    """The seeds of each candidate that may win. With no confirmation, each search trial is one."""
    candidates = state.confirmations or {trial.id: [trial] for trial in state.search_trials}
    barred = PAPER if settings_broken_by_paper(state) else None
    return {name: seeds for name, seeds in candidates.items() if name != barred}
