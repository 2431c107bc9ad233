import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from medsweep.cli.starter.project import write_project
from medsweep.console import say


def init(folder: Annotated[Path, Argument(metavar="DIR", help="It is made if need be.")]) -> None:
    """Write a starter project: sweep scripts to edit, and DVC stages for your data."""
    say(f"Wrote {', '.join(write_project(folder))}. Try it on simulated patients:")
    say(f"  cd {shlex.quote(str(folder))}\n  python sweeps/dgpvae_hirid.py --data demo --preset quick")
