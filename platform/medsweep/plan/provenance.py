import getpass
import os
import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from medsweep.git import git
from medsweep.settings import VERSION

_LIBRARIES = ("torch", "ray", "mlflow", "numpy", "optuna", "onnxruntime")


def provenance(source_hash: str, data_digest: str, folder: Path) -> dict[str, str]:
    """The commit is that of the script's repository, with "-dirty" if tracked files have changed."""
    described = git(folder, "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*")
    versions = {
        "python": platform.python_version(),
        "medsweep": VERSION,
        **{name: version(name) for name in _LIBRARIES},
    }
    return {
        "data_digest": data_digest,
        "source_hash": source_hash,
        "git_commit": os.environ.get("MEDSWEEP_COMMIT") or (described or "unknown").strip(),
        "versions": " ".join(f"{name}=={number}" for name, number in versions.items()),
    }


def user() -> str | None:
    with suppress(KeyError, OSError):  # a container's account may have no name
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    return None
