class SweepError(RuntimeError):
    """A failure that its message explains in full. Commands print it and exit with status 1."""


class StorageError(SweepError):
    """Never a trial's fault: it resumes once the storage is fixed."""


class Replaced(SweepError):
    def __init__(self) -> None:
        super().__init__("Another driver has taken over this sweep, so this one stops.")


class NoWinner(SweepError):
    """Its trials diverged or failed."""
