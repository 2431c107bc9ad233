import re

from medsweep import settings
from medsweep.storage.folder import Folder
from medsweep_datasets import InputError


def storage_root() -> Folder:
    return Folder(settings.storage())


def sweep_folder(name: str) -> Folder:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(
            f"{name!r} cannot name a sweep. Use up to 100 letters, digits, dots, dashes and underscores, "
            "and start with a letter or digit."
        )
    return storage_root() / "sweeps" / name


def model_folder(sweep: Folder, trial: str) -> Folder:
    return sweep / "models" / trial


def record_test_opening(digest: str, opening: str) -> int:
    """Count an opening of this data's test split, once however often it is retried, and return the total."""
    openings = storage_root() / "test-openings" / digest
    openings.create(opening, b"")
    return len(openings.names())
