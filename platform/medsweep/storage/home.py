"""Keeps the home, the storage and the cache closed to other accounts, also where an earlier release left them open."""

import functools
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

from medsweep import settings
from medsweep_datasets import InputError
from medsweep_datasets.outputs import make_private, private_folder
from medsweep_datasets.outputs.private import file_mode

# What medsweep keeps in each. A variable may name a folder that holds other things too, such as /scratch.
_IN_HOME = ("storage", "cache", "comparisons", "mlflow*")
_IN_STORAGE = ("sweeps", "manifests", "origins", "overlaps", "test-openings", "demo")
_IN_CACHE = ("shards", "leases", "demo-*", "ray-home")


def private_home() -> Path:
    close_own_folders()
    return private_folder(settings.home())


def private_cache() -> Path:
    close_own_folders()
    return private_folder(settings.cache())


def close_own_folders() -> None:
    """Close the home, the storage and the cache, where they exist. Each is looked at once in a process."""
    for setting, patterns in ((settings.home, _IN_HOME), (settings.cache, _IN_CACHE), (settings.storage, _IN_STORAGE)):
        with suppress(InputError, OSError):  # whatever uses the folder says what is wrong with it
            if "://" not in (location := str(setting())):
                _close(Path(location), patterns)


def private_lock(path: Path) -> BaseFileLock:
    """A lock that the group can take too, where the folder is the group's."""
    return FileLock(path, mode=file_mode(private_folder(path.parent)))


@functools.cache
def _close(folder: Path, patterns: tuple[str, ...]) -> None:
    own = {entry for pattern in patterns for entry in folder.glob(pattern) if entry.exists()}
    for entry in own:
        make_private(entry)
    if folder.is_dir() and own.issuperset(folder.iterdir()):
        make_private(folder)
