"""Progress through a job of unknown length."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from medsweep.display.console import console, say

_LOG_SECONDS = 10


@contextmanager
def counting() -> Iterator[Callable[[str, int], None]]:
    """Gives a function to call with what is being counted and how many so far."""
    columns = SpinnerColumn(), TextColumn("{task.completed:,} {task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, logged = bar.add_task("", total=None), time.monotonic()

        def count(what: str, number: int) -> None:
            nonlocal logged
            bar.update(task, description=what, completed=number)
            if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                say(f"{number:,} {what}")
                logged = time.monotonic()

        yield count
