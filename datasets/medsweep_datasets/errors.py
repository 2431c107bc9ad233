from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user can fix. Commands print it without a traceback and exit with status 2."""


class OutputError(OSError):
    """A disk that is full or read-only. The message names the folder, and commands exit with status 1."""


@contextmanager
def blaming(file: str) -> Iterator[None]:
    """Code that registered models embed raises plain ValueErrors, and knows no file names."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{file}: {str(error).rstrip('.')}.") from None


def require_known_format(what: str, found: object, newest: int) -> None:
    """Refuse stored data that a later release wrote."""
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise InputError(
            f"{what} has format version {found!r}, and this medsweep reads versions up to {newest}. "
            "Upgrade medsweep to open it."
        )
