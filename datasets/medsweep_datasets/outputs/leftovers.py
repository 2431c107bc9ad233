"""Temporary folders that earlier releases left behind when they were killed. They hold patient data."""

import glob
import shutil
import stat
from pathlib import Path

_RANDOM_PART = "[a-z0-9_]" * 8  # as tempfile names a folder


def remove_old_leftovers(out: Path) -> None:
    """Those of `prepare` beside the folder, and those of `predict` inside it."""
    out = out.resolve()
    _remove(out.parent, f".{glob.escape(out.name)}-{_RANDOM_PART}", "shards")
    if not out.stat().st_mode & stat.S_ISVTX:  # in /tmp, such a folder may be anyone's
        _remove(out, f"tmp{_RANDOM_PART}", "latents.csv")


def _remove(parent: Path, pattern: str, only_entry: str) -> None:
    for folder in parent.glob(pattern):
        if folder.lstat().st_mode & 0o777 == 0o700 and [entry.name for entry in folder.glob("*")] == [only_entry]:
            shutil.rmtree(folder, ignore_errors=True)
