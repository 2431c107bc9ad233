"""A line of progress: above a live table of the leaders in a terminal, and as plain lines in a log."""

import time
from contextlib import ExitStack

from rich.console import Group
from rich.live import Live

from medsweep.console import console, say, table
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState
from medsweep.report.rows import leaders_table, untrained_note

_LOG_SECONDS = 15


class LiveView(ExitStack):
    """Shows progress from its creation to the end of its `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self._live = self.enter_context(Live(console=console, auto_refresh=False)) if console.is_terminal else None
        self._next_line = 0.0

    def is_due(self) -> bool:
        return bool(self._live) or time.monotonic() >= self._next_line

    def show(self, line: str, state: SweepState) -> None:
        leaders = [] if state.confirmations or state.folds else Ranking(state).leaders()
        if self._live:
            self._live.update(Group(line, *([table(leaders_table(state))] if leaders else [])), refresh=True)
        else:
            for best in leaders[:1]:
                line += f"; best {best.id}, {state.objective} {best.score:.4f}{untrained_note(best)}"
                line += f" at step {best.scored_at}"
            self.show_line(line)

    def show_line(self, line: str) -> None:
        if self._live:
            self._live.update(line, refresh=True)
        else:
            say(line)
            self._next_line = time.monotonic() + _LOG_SECONDS
