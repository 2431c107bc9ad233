"""Looking into a worker's processes from outside, and ending them. Neither needs the worker to answer."""

import faulthandler
import json
import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from traceback import FrameSummary
from typing import Any

import psutil
import ray
from ray.exceptions import RayError

from medsweep import activity
from medsweep.activity import Activity, Kind
from medsweep.errors import WorkerDied
from medsweep.workers.ray.nodes import Node, start_on
from medsweep.workers.stalls import WORKERS_CODE, Stack
from medsweep_datasets.scratch import folder_until_exit

_ANSWER_SECONDS = 60
_DUMP_SECONDS = 2.0
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_COMPILER = re.compile(r"/(torch/_inductor/(compile_fx|async_compile)|torch/_dynamo/convert_frame|triton/compiler/)")


@dataclass(frozen=True)
class Process:
    node: str
    pid: int
    folder: Path  # on that node


@cache
def this_process() -> Process:
    """From now on it publishes its activity, and writes its stacks on SIGUSR2."""
    folder = folder_until_exit()
    activity.record.file = os.open(folder / "activity", os.O_WRONLY | os.O_CREAT)
    faulthandler.register(signal.SIGUSR2, os.open(folder / "stacks", os.O_WRONLY | os.O_CREAT | os.O_APPEND))
    return Process(ray.get_runtime_context().get_node_id(), os.getpid(), folder)


class Inspected:
    """For a handle whose worker has the method `processes`. The first of those runs the training loop."""

    _listing: Any  # that method's call

    def result(self, call: Any) -> Any:
        raise NotImplementedError

    def activity(self) -> tuple[Activity | None, float, dict[Kind, float]]:
        return next(filter(None, self._on_each(_read_activity)), (None, 0, {}))

    def is_compiling(self) -> bool:
        return any(map(_COMPILER.search, self._on_each(_dump_threads)))

    def kill(self) -> list[Stack]:
        # All stacks first, since one rank's end would wake the others.
        stacks = [*filter(None, map(_workers_stack, self._on_each(_dump_threads)))]
        self._on_each(_kill)
        return stacks

    def _on_each(self, function: Callable[[Process], Any]) -> list[Any]:
        """Empty if the worker is not up, or a node does not answer. Ray finds a lost node by itself."""
        with suppress(RayError, WorkerDied):
            if ray.wait([self._listing], timeout=0)[0]:
                calls = [start_on(Node(0, 0, id=one.node), function, one) for one in self.result(self._listing)]
                return ray.get(calls, timeout=_ANSWER_SECONDS)
        return []


def _read_activity(process: Process) -> tuple[Activity | None, float, dict[Kind, float]] | None:
    with suppress(OSError, ValueError, psutil.Error):  # it has just ended, or is writing
        if psutil.Process(process.pid).status() == psutil.STATUS_STOPPED:  # no fault of a trial, so it counts as lost
            _kill(process)
            return None
        current, longest = json.loads((process.folder / "activity").read_bytes().partition(b"\n")[0])
        return (Activity(*current), Activity(*current).seconds, longest) if current else (None, 0, longest)
    return None


def _dump_threads(process: Process) -> str:
    with suppress(OSError):
        os.truncate(dump := process.folder / "stacks", 0)
        os.kill(process.pid, signal.SIGUSR2)
        time.sleep(_DUMP_SECONDS)
        return dump.read_text()
    return ""


def _workers_stack(threads: str) -> Stack:
    """That of the thread which is in a method of `Worker`, or of a rank that follows."""
    frames = _FRAME.findall(next((thread for thread in threads.split("\n\n") if WORKERS_CODE in thread), ""))
    return [FrameSummary(file, int(line), name, lookup_line=False) for file, line, name in reversed(frames)]


def _kill(process: Process) -> None:
    with suppress(ProcessLookupError):
        os.kill(process.pid, signal.SIGKILL)
