import subprocess
from pathlib import Path


def git(folder: str | Path, *arguments: str) -> str | None:
    """What the command prints, or None if it fails, as it does without git or outside a repository."""
    try:
        command = ["git", *arguments]
        return subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL, text=True, errors="replace")
    except (OSError, subprocess.CalledProcessError):
        return None
