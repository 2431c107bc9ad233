"""Exit status: 0 done; 2 bad input or usage; 1 anything else."""

import signal
import sys
import traceback
from typing import NoReturn

import typer

from medsweep.errors import SweepError
from medsweep.redaction import redacted
from medsweep_datasets.errors import InputError

_BAD_PATH = (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)


def new_app() -> typer.Typer:
    # Typer's own tracebacks can print local variables, and so patients' rows.
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def run_and_exit(app: typer.Typer) -> NoReturn:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        app()
    except SystemExit as exit:
        raise SystemExit(1 if exit.code == 128 + signal.SIGINT else exit.code) from None
    except (InputError, *_BAD_PATH) as error:
        _exit(2, f"Error: {error}")
    except (SweepError, OSError) as error:
        _exit(1, str(error))
    except Exception:
        _exit(1, traceback.format_exc())
    sys.exit(0)


def _exit(status: int, message: str) -> NoReturn:
    print(redacted(message), file=sys.stderr)
    sys.exit(status)
