import shutil
import sys
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from medsweep.workers.ray import cluster
from tests import tiny
from tests.records import Home
from tests.test_layout import ROOT


@pytest.fixture(scope="session")
def shared_ray():
    """One private cluster for every sweep that runs inside this process."""
    with ExitStack() as on_exit:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(ROOT))
            on_exit.enter_context(cluster.connection())
        yield


@pytest.fixture
def new_home(tmp_path, monkeypatch):
    """A MEDSWEEP_HOME that does not exist yet."""
    monkeypatch.setenv("MEDSWEEP_HOME", str(tmp_path / "home"))
    return Home(tmp_path / "home")


@pytest.fixture
def home(new_home, empty_database):
    """One with an empty MLflow database."""
    new_home.path.mkdir(mode=0o700)
    shutil.copy(empty_database, new_home.path)
    return new_home


@dataclass
class Finished:
    status: int
    output: str


@pytest.fixture
def command(home, monkeypatch, capsys):
    """Runs a command's entry point in this process."""

    def run(main, *arguments):
        monkeypatch.setattr(sys, "argv", [str(argument) for argument in arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return Finished(exit.value.code, "".join(capsys.readouterr()))

    return run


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
