import tarfile
from pathlib import Path
from shutil import copytree

import mlflow
import pytest


@pytest.fixture(params=["version_1"])
def released(request):
    """The folder of what a release stored. Tests change only copies of it."""
    return Path(__file__).with_name(request.param)


@pytest.fixture
def home_folder(home):
    yield home.path
    mlflow.set_tracking_uri(None)


@pytest.fixture
def kept(released, home_folder):
    """A home with the finished DGP-VAE sweep, `kept`."""
    return copytree(released, home_folder, dirs_exist_ok=True)


@pytest.fixture
def killed(released, home_folder):
    """A home with the unfinished DGP-VAE sweep, `killed`."""
    copytree(released / "shards/stays", home_folder / "shards/stays")
    return copytree(released / "killed", home_folder, dirs_exist_ok=True)


@pytest.fixture
def cardiac(released, home_folder):
    """A home with the finished SDTNet sweep, `segmenter`."""
    with tarfile.open(released / "cardiac.tar.xz") as archive:
        archive.extractall(home_folder, filter="data")
    return home_folder
