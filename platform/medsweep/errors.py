from collections.abc import Iterable
from difflib import get_close_matches


class SweepError(RuntimeError):
    """A failure that its message explains in full. Commands print it and exit with status 1."""


class StorageError(SweepError):
    """Never a trial's fault: it resumes once the storage is fixed."""


class Replaced(SweepError):
    def __init__(self) -> None:
        super().__init__("Another driver has taken over this sweep, so this one stops.")


class NoWinner(SweepError):
    """Its trials diverged or failed."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a refusal, or nothing if no known name is close."""
    return "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, 1))
