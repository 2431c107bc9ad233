"""A benchmark's commands, each in a process of its own that is forked from one with the libraries imported."""

import multiprocessing
import os
import runpy
import sys
import time

from benchmarks.commands import Finished

_FORKING = multiprocessing.get_context("forkserver")
_FORKING.set_forkserver_preload(
    [
        __name__,
        "medsweep.api.sweep",
        "medsweep.driver.pipeline",
        "medsweep.report.build",
        "medsweep.pages.files",
        "mlflow.store.tracking.sqlalchemy_store",
        "torch._dynamo",
    ]
)


def run_module(module, *arguments, watch_memory=False):
    process, started = _FORKING.Process(target=_run, args=(module, arguments, dict(os.environ))), time.time()
    process.start()
    process.join()
    assert process.exitcode == 0, f"{module} failed"
    return Finished(started, time.time(), 0)


def _run(module, arguments, environment):
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = map(str, arguments)
    runpy.run_module(module, run_name="__main__", alter_sys=True)
