"""How a command starts and ends. Its exit status is 0 if done, 2 for bad input or usage, and 1 for anything else."""

import shlex
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

import typer
from typer.main import get_command

from medsweep.console import outlive_the_reader
from medsweep.errors import SweepError
from medsweep.plan.options import Invocation
from medsweep.redaction import redacted
from medsweep.signals import stop_on_signals
from medsweep_datasets.errors import InputError

_BAD_PATH = (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError)


def new_app() -> typer.Typer:
    # Typer's own tracebacks can print local variables, and so patients' rows.
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def invocation() -> Invocation:
    if _is_notebook():
        return Invocation(None, "sweep.main()")
    return Invocation.of(Path(sys.argv[0]), redacted(shlex.join(["python", *sys.argv])))


def run_and_exit(app: typer.Typer) -> None:
    if _is_notebook():  # the flags are the kernel's own, and it must go on
        app([], standalone_mode=False)
        return
    stop_on_signals()
    outlive_the_reader()
    try:
        _with_plain_switches(get_command(app))()
    except SystemExit as exit:
        raise SystemExit(1 if exit.code == 128 + signal.SIGINT else exit.code) from None
    except (InputError, *_BAD_PATH) as error:
        _exit(2, f"Error: {error}")
    except (SweepError, OSError) as error:
        _exit(1, str(error))
    except Exception:
        _exit(1, traceback.format_exc())
    sys.exit(0)


def _with_plain_switches(command: Any) -> Any:
    """Typer's help would label a switch <bool>, as if it took a value."""
    for one in (command, *getattr(command, "commands", {}).values()):
        for parameter in one.get_params(typer.Context(one)):
            parameter.metavar = "" if getattr(parameter, "is_flag", False) else parameter.metavar
    return command


def _is_notebook() -> bool:
    return Path(sys.argv[0]).stem.endswith("kernel_launcher")


def _exit(status: int, message: str) -> NoReturn:
    print(redacted(message), file=sys.stderr)
    sys.exit(status)
