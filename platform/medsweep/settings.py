"""The environment variables that say where things are kept."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from medsweep_datasets import InputError

VERSION = "0.2.0"
UI_PORT = 5000

_DEFAULT_CACHE_GB = "20"


def home() -> Path:
    return _folder("MEDSWEEP_HOME", platformdirs.user_data_path("medsweep"))


def storage() -> str:
    return folder_or_s3("MEDSWEEP_STORAGE", os.environ.get("MEDSWEEP_STORAGE") or str(home() / "storage"))


def cache() -> Path:
    return _folder("MEDSWEEP_CACHE", home() / "cache")


def cache_bytes() -> float:
    text = os.environ.get("MEDSWEEP_CACHE_GB") or _DEFAULT_CACHE_GB
    if not re.fullmatch(r"\d+\.?\d*", text):
        raise InputError(f"MEDSWEEP_CACHE_GB must be a number, such as {_DEFAULT_CACHE_GB}, not {text!r}.")
    return float(text) * 1e9


def chosen_tracker() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def own_database() -> Path:
    return home() / "mlflow.db"


def own_artifacts() -> Path:
    return home() / "mlflow-artifacts"


def tracking_uri() -> str:
    return chosen_tracker() or f"sqlite:///{own_database()}"


def has_server() -> bool:
    """Without one, each MLflow client opens the tracker's database itself."""
    return tracking_uri().startswith(("http", "databricks"))


def ray_address() -> str | None:
    return os.environ.get("RAY_ADDRESS") or None


def redis_url() -> str | None:
    return os.environ.get("MEDSWEEP_REDIS_URL") or None


def autoscale() -> tuple[int, int, int] | None:
    """The most worker nodes that the cluster may have, and the CPUs and GPUs of each. Ray cannot tell a driver."""
    if not (text := os.environ.get("MEDSWEEP_AUTOSCALE")):
        return None
    if not (found := re.fullmatch(r"nodes=([1-9]\d{0,3}),cpus=([1-9]\d{0,3})(?:,gpus=(\d\d?))?", text)):
        raise InputError(f"MEDSWEEP_AUTOSCALE must read like nodes=8,cpus=4,gpus=1, not {text!r}.")
    return int(found[1]), int(found[2]), int(found[3] or 0)


def folder_or_s3(what: str, value: str) -> str:
    if "://" not in value:
        return str(Path(value).expanduser().resolve())
    if not re.fullmatch(r"s3://[\w.-]+(/[^*?\[]*)?", value):
        raise InputError(
            f"{what} must be a folder or s3://BUCKET/PREFIX, with its keys in AWS_* variables. It is {value}"
        )
    return value.rstrip("/")


def _folder(variable: str, default: Path) -> Path:
    value = os.environ.get(variable)
    if value and "://" in value:
        raise InputError(f"{variable} must be a folder, not {value}.")
    return Path(value).expanduser().resolve() if value else default


@contextmanager
def variables(values: dict[str, str]) -> Iterator[None]:
    """Sets environment variables for the block."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
