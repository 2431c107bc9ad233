"""A part in a process of its own, where a hang, a crash or a sticky CUDA error loses only its own later results.

This side imports no torch, so nothing on the GPU can hold it up.
"""

import json
import os
import signal
import subprocess
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from benchmarks.gpu_check import ROOT

Figures = dict[str, Any]

_FILE = "figures.json"
_SECONDS_TO_DIE = 3  # a process that is stuck in the driver may never do so


def run_apart(command: Sequence[str], scratch: Path, seconds: float) -> Figures:
    """What the command has put in a `Record` of `scratch` by its end or its deadline. Its children end with it."""
    start, process = time.monotonic(), subprocess.Popen(command, cwd=ROOT, start_new_session=True)
    try:
        errors = [f"exited with status {status}"] if (status := process.wait(seconds)) else []
    except subprocess.TimeoutExpired:
        errors = [f"stopped after {seconds:.0f} s"]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_DIE)
    figures = json.loads((scratch / _FILE).read_bytes()) if (scratch / _FILE).exists() else {}
    if stage := figures.pop("stage", None):
        errors = [f"{stage}: {error}" for error in errors or ["exited"]]
    return {**figures, "errors": figures.get("errors", []) + errors, "seconds": time.monotonic() - start}


class Record:
    """A part's figures, saved before and after each stage."""

    def __init__(self, scratch: Path) -> None:
        self._file = scratch / _FILE
        self.figures: Figures = {"checks": [], "errors": []}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """An error in the block is recorded, and the part goes on after it."""
        print(f"-- {name}")
        self._save(stage=name)
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.figures["errors"].append(f"{name}: {error!r:.300}")
        self._save()

    def _save(self, **more: str) -> None:
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self.figures | more), encoding="utf-8")
        draft.replace(self._file)
