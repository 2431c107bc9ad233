"""The environment variables that say where things are kept."""

import os
import re
from pathlib import Path

import platformdirs

from medsweep_datasets import InputError


def home() -> Path:
    return _folder("MEDSWEEP_HOME", platformdirs.user_data_path("medsweep"))


def storage() -> Path:
    return _folder("MEDSWEEP_STORAGE", home() / "storage")


def cache() -> Path:
    return _folder("MEDSWEEP_CACHE", home() / "cache")


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / 'mlflow.db'}"


def ray_address() -> str | None:
    return os.environ.get("RAY_ADDRESS") or None


def without_passwords(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):\S+@", r"\1:***@", text)


def _folder(variable: str, default: Path) -> Path:
    value = os.environ.get(variable)
    if value and "://" in value:
        raise InputError(f"{variable} must be a folder, not {without_passwords(value)}.")
    return Path(value).expanduser().resolve() if value else default
