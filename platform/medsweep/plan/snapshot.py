"""An archive of the code that a sweep ran, so that it can run again whatever becomes of the user's files.

It holds the script, the user's modules that are imported, medsweep itself, the environment's versions and any
uncommitted changes to them. It holds only code: a notebook has outputs, so it is never kept.
"""

import hashlib
import importlib.util
import io
import sys
import sysconfig
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import distributions
from pathlib import Path, PurePosixPath

from medsweep.git import git
from medsweep.plan.definitions import is_installed
from medsweep.plan.options import Invocation
from medsweep.storage.folder import Folder
from medsweep.storage.layout import CHANGES_FILE, OUR_PACKAGES, REQUIREMENTS_FILE, SNAPSHOTS

_OUR_SUFFIXES = (".py", ".cpp", ".h", ".html", ".in")


def save_snapshot(sweep: Folder, invocation: Invocation) -> str:
    """Returns its name, which follows from its content."""
    sources = {**dict(_users_modules(invocation.script)), **dict(_our_files())}
    files = {f"code/{name}": file.read_bytes() for name, file in sorted(sources.items())}
    files[REQUIREMENTS_FILE] = _requirements().encode()
    if changes := _changes(invocation.folder, sources.values()):
        files[CHANGES_FILE] = changes.encode()
    digest = hashlib.sha256(b"\0".join(name.encode() + b"\0" + content for name, content in files.items()))
    name = f"{SNAPSHOTS}/{digest.hexdigest()[:16]}.zip"
    if not sweep.exists(name):
        with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for file, content in files.items():
                archive.writestr(file, content)
        sweep.write(name, packed.getvalue())
    return name


def _changes(folder: Path, sources: Iterable[Path]) -> str | None:
    """Only of the code that ran. Other files of the project may hold patients, secrets or private paths."""
    root = Path((git(folder, "rev-parse", "--show-toplevel") or "").strip())
    inside = [str(file) for file in map(Path.resolve, sources) if root.is_absolute() and file.is_relative_to(root)]
    diff = ("--literal-pathspecs", "diff", "--no-ext-diff", "--no-color", "HEAD", "--")
    return git(folder, *diff, *inside) if inside else None


def _users_modules(script: Path | None) -> Iterator[tuple[str, Path]]:
    """By the path at which they import beside the script. A package is taken whole, for what it imports late."""
    if script and script.is_file():
        yield script.name, script
    libraries = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib", "scripts"))
    for name, module in sys.modules.copy().items():  # another thread may be importing
        file = getattr(getattr(module, "__spec__", None), "origin", None)
        if not isinstance(file, str) or file.startswith(libraries) or name.partition(".")[0] in OUR_PACKAGES:
            continue
        path, place = Path(file), PurePosixPath(*name.split("."))
        if name.startswith("__") or is_installed(path) or path.suffix != ".py" or not path.is_file():
            continue
        if path.name == "__init__.py":
            yield from (
                (f"{place}/{one.relative_to(path.parent).as_posix()}", one) for one in path.parent.rglob("*.py")
            )
        else:
            yield f"{place}.py", path


def _our_files() -> Iterator[tuple[str, Path]]:
    for spec in map(importlib.util.find_spec, OUR_PACKAGES):
        assert spec and spec.origin
        root = Path(spec.origin).parent
        files = (file for file in root.rglob("*") if file.suffix in _OUR_SUFFIXES and file.is_file())
        yield from ((file.relative_to(root.parent).as_posix(), file) for file in files)


@cache
def _requirements() -> str:
    """Without local labels such as +cpu, which no index has."""
    installed = {about["Name"]: about["Version"] for about in (found.metadata for found in distributions())}
    pins = (f"{name}=={version.partition('+')[0]}\n" for name, version in installed.items() if name and version)
    return "".join(sorted((pin for pin in pins if not pin.startswith("medsweep==")), key=str.lower))
