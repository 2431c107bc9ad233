import tarfile
from pathlib import Path
from shutil import copy, copytree

import mlflow
import pytest


@pytest.fixture(params=["version_1"])
def released(request):
    """The folder of what a release stored. Tests change only copies of it."""
    return Path(__file__).with_name(request.param)


@pytest.fixture
def home_folder(tmp_path, monkeypatch, empty_database):
    """This process's MEDSWEEP_HOME, with an empty MLflow database."""
    monkeypatch.setenv("MEDSWEEP_HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir(mode=0o700)
    copy(empty_database, tmp_path / "home")
    yield tmp_path / "home"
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


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a command's entry point in this process, and gives its output."""

    def run(main, *arguments, exit_status=0):
        monkeypatch.setattr("sys.argv", [str(argument) for argument in arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        output = "".join(capsys.readouterr())
        assert exit.value.code == exit_status, output
        return output

    return run
