from contextlib import ExitStack

import pytest

from medsweep.driver import pipeline
from medsweep.tracking import catch_up
from medsweep.workers.ray import cluster
from tests import tiny
from tests.test_layout import ROOT


@pytest.fixture(scope="session")
def shared_ray():
    """One private cluster for every sweep that runs inside this process."""
    with ExitStack() as on_exit:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(ROOT), prepend=":")
            on_exit.enter_context(cluster.connection())
        yield


@pytest.fixture(autouse=True)
def _without_the_automatic_report(request, monkeypatch):
    """Its charts take longer than a tiny sweep."""
    if not request.node.get_closest_marker("report"):
        for module in (catch_up, pipeline):
            monkeypatch.setattr(module, "publish_report", lambda *arguments: True)


@pytest.fixture
def backend(request):
    """The flags that run a sweep on Ray in a test that is marked `ray`, and in this process in any other."""
    if request.node.get_closest_marker("ray"):
        request.getfixturevalue("shared_ray")
        return []
    return ["--in-process"]


@pytest.fixture
def run_sweep(command, backend, hirid_folder):
    def run(*flags, sweep=tiny.UNREGISTERED_SWEEP, data=hirid_folder, status=0):
        finished = command(sweep.main, "tiny.py", "--data", data, *backend, *flags)
        assert finished.status == status, finished.output
        return finished.output

    return run
