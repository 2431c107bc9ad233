"""A live table of the leaders in a terminal, and plain lines in a log."""

import time
from datetime import timedelta
from itertools import pairwise

from rich.console import Group
from rich.live import Live

from medsweep.display.console import console, say, table
from medsweep.display.results import leaders_table, tally
from medsweep.journal.state import SweepState
from medsweep.journal.writer import Journal
from medsweep.plan import Plan
from medsweep.search.budget import REDUCTION_FACTOR, Budget
from medsweep.workers.messages import Turn

_LIVE_SECONDS = 0.5
_LOG_SECONDS = 15


class Progress:
    def __init__(self, stage: str, plan: Plan, journal: Journal) -> None:
        self._stage, self._plan, self._journal = stage, plan, journal
        self._live = Live(console=console, auto_refresh=False) if console.is_terminal else None
        self._steps: dict[str, int] = {}
        self._first_turn: float | None = None
        self._steps_since = 0
        self._shown = time.monotonic()

    def __enter__(self) -> "Progress":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._show()
        if self._live:
            self._live.stop()

    def update(self, turn: Turn | None) -> None:
        self._journal.raise_if_broken()
        now = time.monotonic()
        if turn:
            self._steps |= turn.steps
            self._steps_since += turn.trial_steps if self._first_turn else 0
            self._first_turn = self._first_turn or now  # start-up is no part of the pace
        if now - self._shown > (_LIVE_SECONDS if self._live else _LOG_SECONDS):
            self._show()

    def _show(self) -> None:
        state, self._shown = self._journal.state, time.monotonic()
        confirming = [trial for trials in state.confirmations.values() for trial in trials]
        if self._stage == "Searching":
            trials, total = state.search_trials, max(self._plan.budget.trials, len(state.search_trials))
        else:
            trials, total = confirming, len(confirming)
        line = f"{self._stage} {total} trials: {tally(trials)}"

        left = steps_left(state, self._plan.budget, self._steps, self._plan.recipe.paper is not None)
        if left and self._first_turn and self._steps_since:
            pace = self._steps_since / (self._shown - self._first_turn)
            line += f"; {pace:,.0f} trial-steps/s, about {timedelta(seconds=round(left / pace))} of training left"
        if self._live:
            self._live.update(
                Group(line, *([table(leaders_table(state))] * (self._stage == "Searching"))), refresh=True
            )
        else:
            best = state.leaders()[: self._stage == "Searching"]
            say(line + "".join(f"; best {t.id}, {state.objective} {t.score:.4f} at step {t.scored_at}" for t in best))


def steps_left(state: SweepState, budget: Budget, live_steps: dict[str, int], has_paper: bool) -> float:
    """The expected number, if ASHA keeps a third of the trials at each rung."""

    def expected_from(step: int) -> float:
        stops = [step, *(rung for rung in budget.rungs if rung > step)]
        return sum((end - start) / REDUCTION_FACTOR**passed for passed, (start, end) in enumerate(pairwise(stops)))

    left = max(0, budget.trials - len(state.search_trials)) * expected_from(0)
    for trial in state.trials.values():
        if trial.state == "running":
            step = max(trial.step, live_steps.get(trial.id, 0))
            left += budget.steps - step if trial.drawn.candidate else expected_from(step)
    if not state.confirmations:
        left += (min(budget.finalists, budget.trials) + has_paper) * budget.seeds * budget.steps
    return left
