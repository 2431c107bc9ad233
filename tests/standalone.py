"""Running code where only some requirements can be imported, such as a registered model's own."""

import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def run_standalone(code, model_folder, scratch):
    """Returns what `code` printed. Links to the installed files stand in for `pip install -r`."""
    packages = scratch / "packages"
    packages.mkdir()
    requirements = Path(model_folder, "requirements.txt").read_text().splitlines()
    _link(requirements, packages)
    unwanted = ["medsweep", "medsweep_models", "medsweep_datasets", "ray"]
    unwanted += [] if Path(model_folder, "artifacts/network.py").exists() else ["torch"]
    preamble = f"""
import importlib.util, sys
sys.path.append({str(packages)!r})
assert not any(map(importlib.util.find_spec, {unwanted}))
"""
    return subprocess.check_output([sys.executable, "-I", "-S", "-c", preamble + code], cwd=scratch, text=True)


def python_with_only(requirements, folder):
    """The interpreter of a new environment. Its child processes lack everything else too, this project included."""
    venv.create(folder, symlinks=True)
    _link(requirements, next(folder.glob("lib/*/site-packages")))
    return folder / "bin/python"


def _link(requirements, packages):
    for installed in _with_dependencies(map(Requirement, requirements)):
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(installed.locate_file(top))


def _with_dependencies(requirements):
    found, waiting = {}, list(requirements)
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        if name not in found and (requirement.marker is None or requirement.marker.evaluate({"extra": ""})):
            found[name] = distribution(name)
            waiting += map(Requirement, found[name].requires or [])
    return found.values()
