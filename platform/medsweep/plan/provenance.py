import os
import platform
import subprocess
from importlib.metadata import version
from pathlib import Path

_LIBRARIES = ("medsweep", "torch", "ray", "mlflow", "numpy", "optuna", "onnxruntime")


def provenance(source_hash: str, data_digest: str, folder: Path) -> dict[str, str]:
    return {
        "data_digest": data_digest,
        "source_hash": source_hash,
        "git_commit": os.environ.get("MEDSWEEP_COMMIT") or _git_commit(folder),
        "versions": " ".join(
            [f"python=={platform.python_version()}", *(f"{name}=={version(name)}" for name in _LIBRARIES)]
        ),
    }


def _git_commit(folder: Path) -> str:
    """That of the script's repository, with "-dirty" if tracked files have changed."""
    command = ["git", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
    try:
        return subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
