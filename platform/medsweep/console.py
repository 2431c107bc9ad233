"""What a person sees in a terminal, a notebook or a job's log."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import FileIO
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from medsweep.redaction import redacted

_LOG_SECONDS = 10

# Names come from users, so nothing is read as markup.
_PLAIN: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "force_jupyter": False}
# A notebook claims to be a terminal, and cannot redraw lines as one does.
console = Console(**_PLAIN, force_terminal=False if Console().is_jupyter else None)


def say(text: str = "") -> None:
    console.print(redacted(text), soft_wrap=True)


def table(rows: Sequence[Sequence[str]]) -> Table:
    """The first row is the header."""
    built = Table(box=box.SIMPLE_HEAD if console.is_terminal else None, show_edge=False, pad_edge=False)
    for heading in rows[0]:
        built.add_column(heading, overflow="fold")
    for row in rows[1:]:
        built.add_row(*row)
    return built


def say_table(rows: Sequence[Sequence[str]]) -> None:
    # A log has no width to fit.
    (console if console.is_terminal else Console(**_PLAIN, force_terminal=False, width=1000)).print(table(rows))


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


def outlive_the_reader() -> None:
    """As after `| head`. Otherwise a print would raise, and fail the trial that made it."""

    def write(file: FileIO, content: bytes) -> int:
        try:
            return FileIO.write(file, content)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())
            return len(content)

    for buffer in [stream.buffer for stream in (sys.__stdout__, sys.__stderr__) if stream]:
        if isinstance(file := getattr(buffer, "raw", buffer), FileIO):
            vars(file)["write"] = partial(write, file)


def quiet_mlflow() -> None:
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # it would include a URI's password
    for name in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.ERROR)
