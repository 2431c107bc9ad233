from collections.abc import Iterable
from difflib import get_close_matches


class SweepError(RuntimeError):
    """A failure that its message explains in full. Commands print it and exit with status 1."""


class StorageError(SweepError):
    """Never a trial's fault: it resumes once the storage is fixed."""


class StorageOutage(StorageError):
    """A fault that may pass, unlike a refusal: the server is down or busy, or the disk is full."""


class DeviceLost(SweepError):
    """A GPU error after which nothing in its process can use the GPU. Only a new process can go on."""

    def __init__(self, fault: str) -> None:
        super().__init__(fault)
        self.fault = fault

    def __str__(self) -> str:
        return (
            f"This process can no longer use its GPU ({self.fault}). No trial is blamed: run the sweep again in a new "
            "process, and it resumes. If this recurs, leave out --in-process, so that a trial at fault fails alone."
        )


class WorkerDied(Exception):
    """A worker's process, GPU or node was lost. Its trials go on elsewhere, from their checkpoints."""


class Replaced(SweepError):
    def __init__(self) -> None:
        super().__init__("Another driver has taken over this sweep, so this one stops.")


class TimeLimitReached(SweepError):
    def __init__(self) -> None:
        super().__init__(
            "--time-limit ran out before the sweep could finish. With a longer one, or none, the same command goes on "
            "from the last checkpoints."
        )


class NoWinner(SweepError):
    """Its trials diverged or failed."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a refusal, or nothing if no known name is close."""
    return "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, 1))
