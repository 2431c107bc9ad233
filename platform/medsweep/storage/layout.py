import re
from pathlib import Path

from medsweep import settings
from medsweep.storage.disk import DiskFolder
from medsweep.storage.folder import Folder
from medsweep.storage.home import close_own_folders
from medsweep.storage.s3 import S3Folder
from medsweep_datasets import InputError

SOURCE_FILE = "source.txt"  # of a network that runs as ONNX. A model runs every artifact that ends in .py.
CARD_FILE = "MODEL_CARD.md"  # in a model's folder
REPORT, SNAPSHOTS = "report", "code"  # in a sweep's folder
REQUIREMENTS_FILE, CHANGES_FILE = "requirements.txt", "changes.diff"  # in a snapshot, beside code/
OUR_PACKAGES = ("medsweep", "medsweep_models", "medsweep_datasets")
STORAGE_ADVICE = "MEDSWEEP_STORAGE must be a folder or an s3://BUCKET/PREFIX that every node may write to."


def open_folder(location: str | Path) -> Folder:
    kind = S3Folder if str(location).startswith("s3://") else DiskFolder
    return kind(str(location).rstrip("/"))


def storage_root() -> Folder:
    close_own_folders()
    return open_folder(settings.storage())


def sweep_folder(name: str) -> Folder:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(
            f"{name!r} cannot name a sweep. Use up to 100 letters, digits, dots, dashes and underscores, "
            "and start with a letter or digit."
        )
    return storage_root() / "sweeps" / name


def model_folder(sweep: Folder, trial: str) -> Folder:
    return sweep / "models" / trial
