import json
import shlex
from importlib.metadata import distribution, version
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from packaging.requirements import Requirement
from typer import Argument

from medsweep.console import say
from medsweep.redaction import redacted
from medsweep.storage.layout import REQUIREMENTS_FILE
from medsweep_datasets.errors import InputError
from medsweep_datasets.outputs.staging import staging

# Under their own names, DVC and git would take these for the repository's. The scripts are links to `sweeps/`.
_TEMPLATES = {
    "README.md": "README.md.in",
    "sweeps/dgpvae_hirid.py": "dgpvae_hirid.py.in",
    "sweeps/sdtnet_acdc.py": "sdtnet_acdc.py.in",
    "sweeps/sdnet_acdc.py": "sdnet_acdc.py.in",
    "sweeps/own_model.py": "own_model.py.in",
    "dvc.yaml": "dvc.yaml.in",
    "params.yaml": "params.yaml.in",
    ".dvc/config": "dvc-config.in",
    ".dvc/.gitignore": "dvc-gitignore.in",
    ".gitignore": "gitignore.in",
    ".rayignore": "rayignore.in",
}


def write_project(folder: Path) -> list[str]:
    """Returns the names written. The folder may hold other files, such as the user's data."""
    with staging(folder, private=False) as staged:
        if taken := [name for name in _TEMPLATES if (folder / name).exists()]:
            raise InputError(f"{folder} already has {', '.join(taken)}, so nothing was written. Name a new folder.")
        for name, template in _TEMPLATES.items():
            staged.path(name).write_bytes((files(__package__) / "templates" / template).read_bytes())
        if not (folder / REQUIREMENTS_FILE).exists():
            staged.path(REQUIREMENTS_FILE).write_text(_requirements(), encoding="utf-8")
        names = staged.names()
        staged.commit()
    return sorted(names)


def _requirements() -> str:
    """medsweep from where this one came, and the libraries that it names at the versions that are installed."""
    ours = distribution("medsweep")
    origin = json.loads(ours.read_text("direct_url.json") or "{}")
    if repository := origin.get("vcs_info"):
        lines = [f"medsweep @ {repository['vcs']}+{redacted(origin['url'])}@{repository['commit_id']}"]
    elif origin:
        lines = [
            "# For a colleague, replace this path with medsweep's git URL.",
            f"medsweep @ {redacted(origin['url'])}",
        ]
    else:
        lines = [f"medsweep=={ours.version}"]
    for needed in map(Requirement, ours.requires or []):
        if needed.marker is None:
            lines.append(f"{needed.name}=={version(needed.name).partition('+')[0]}")
    return "\n".join(lines) + "\n"


def init(folder: Annotated[Path, Argument(metavar="DIR", help="It is made if need be.")]) -> None:
    """Write a starter project: sweep scripts to edit, and DVC stages for your data."""
    say(f"Wrote {', '.join(write_project(folder))}. Try it on simulated patients:")
    say(f"  cd {shlex.quote(str(folder))}\n  python sweeps/dgpvae_hirid.py --data demo --preset quick")
