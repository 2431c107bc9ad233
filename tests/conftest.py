"""Fixtures import what they need themselves, so that the CUDA tests start on a machine that has little but torch."""

import os
import re
import shutil
import sys
import uuid
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from medsweep_datasets import Shards
from medsweep_models.training.precision import without_tf32

RAY_FIXTURES = {"shared_ray", "start_driver"}
SLOW_FIXTURES = {"s3_server", "redis_server", "server_uri", "real_data"}

if find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
    settings.load_profile("seeded")
torch.set_num_threads(1)  # as in a worker
os.environ["TRITON_INTERPRET"] = "0" if torch.cuda.is_available() else "1"  # read when Triton is imported


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_sweeps(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_setting = name.startswith(("MEDSWEEP_", "MLFLOW_TRACKING", "MLFLOW_EXPERIMENT", "RAY_ADDRESS", "AWS_"))
            if is_setting and name != "MEDSWEEP_TEST_DATA":
                patch.delenv(name)
        patch.setenv("MEDSWEEP_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _in_a_workers_precision():
    with without_tf32():
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if RAY_FIXTURES & set(item.fixturenames):
            item.add_marker("ray")
        if "journeys" in item.path.parts or SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """To copy: MLflow takes seconds to make one."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("database") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture(scope="session")
def make_home(tmp_path_factory, empty_database):
    """Makes a MEDSWEEP_HOME with an empty MLflow database, for commands in other processes."""
    from tests.records import Home

    def make():
        home = Home(tmp_path_factory.mktemp("home"))
        shutil.copy(empty_database, home.path)
        return home

    return make


@pytest.fixture
def new_home(tmp_path, monkeypatch):
    """A MEDSWEEP_HOME that does not exist yet."""
    from tests.records import Home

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
def medsweep(command):
    """Runs the command in this process, and gives its output."""
    from medsweep.cli.app import main

    def run(*arguments, status=0):
        finished = command(main, "medsweep", *arguments)
        assert finished.status == status, finished.output
        return finished.output

    return run


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    from tests import servers

    with servers.s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The URI of an empty prefix, with this process set up to reach it."""
    from tests import servers

    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://{servers.BUCKET}/{uuid.uuid4().hex[:8]}"


@pytest.fixture
def redis_server(tmp_path_factory):
    from tests import servers

    with servers.redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def real_data():
    """Finds a public data set's folder under MEDSWEEP_TEST_DATA."""

    def folder(name):
        if "MEDSWEEP_TEST_DATA" not in os.environ:
            pytest.skip(f"set MEDSWEEP_TEST_DATA to a folder that holds {name}")
        return Path(os.environ["MEDSWEEP_TEST_DATA"], name)

    return folder


@pytest.fixture(scope="session")
def hirid_raw(tmp_path_factory):
    from medsweep_datasets.icu.simulate import simulate

    raw = tmp_path_factory.mktemp("hirid-raw")
    simulate(raw, stays=150)
    return raw


@pytest.fixture(scope="session")
def hirid_folder(hirid_raw, tmp_path_factory):
    from medsweep_datasets.icu import hirid
    from medsweep_datasets.icu.prepare import prepare

    out = tmp_path_factory.mktemp("hirid-shards")
    prepare(hirid.SOURCE, hirid_raw, out)
    return out


@pytest.fixture(scope="session")
def icu_data(request, tmp_path_factory):
    """Simulated HiRID, or noise in its shape on a machine that lacks the readers' libraries."""
    if find_spec("openpyxl"):
        return Shards(request.getfixturevalue("hirid_folder"))
    from benchmarks.random_stays import random_shards

    return random_shards(tmp_path_factory.mktemp("noise"))


@pytest.fixture(scope="session")
def acdc_raw(tmp_path_factory):
    """Three phantoms of one group, so that each split has one."""
    from medsweep_datasets.cardiac.simulate import simulate

    raw = tmp_path_factory.mktemp("acdc-raw")
    simulate(raw, patients=3)
    for info in raw.rglob("Info.cfg"):
        info.write_text(re.sub("Group: .*", "Group: DCM", info.read_text()))
    return raw


@pytest.fixture(scope="session")
def acdc_folder(acdc_raw, tmp_path_factory):
    from medsweep_datasets.cardiac.prepare import prepare

    out = tmp_path_factory.mktemp("acdc-shards")
    prepare(acdc_raw, out)
    return out


@pytest.fixture(scope="session")
def cardiac_data(acdc_folder):
    return Shards(acdc_folder)


@pytest.fixture(scope="session")
def scans_data(tmp_path_factory):
    from medsweep_datasets.scans.prepare import prepare
    from tests import own_scans

    folder = tmp_path_factory.mktemp("scans")
    prepare(own_scans.write(folder / "raw"), folder / "shards")
    return Shards(folder / "shards")


@pytest.fixture(scope="session")
def sprites_folder(tmp_path_factory):
    pytest.importorskip("PIL")
    from medsweep_datasets.images import sprites
    from medsweep_datasets.images.prepare import prepare

    out = tmp_path_factory.mktemp("sprites-shards")
    prepare(sprites.SOURCE, Path(), out, series=30)
    return out


@pytest.fixture(scope="session")
def image_data(sprites_folder):
    return Shards(sprites_folder)


@pytest.fixture
def start_driver(hirid_folder):
    from tests.drivers import drivers

    with drivers(hirid_folder) as start:
        yield start
