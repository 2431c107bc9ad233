"""medsweep as a newcomer meets it: installed from a wheel or a git URL, far from this checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest

from tests.journeys.tree import copy_tree
from tests.records import Home
from tests.test_layout import ROOT

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


class Installation:
    """A new environment, which borrows this one's libraries and not its medsweep."""

    def __init__(self, folder, requirement):
        self.folder, self.home, prefix = folder, Home(folder / "home"), folder / "environment"
        venv.create(prefix, symlinks=True)
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
        (self.packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        install = [prefix / "bin/python", *PIP[1:], "install", "--ignore-installed", *OFFLINE, requirement]
        self.environment = {name: value for name, value in self.home.environment.items() if name != "PYTHONPATH"}
        self.environment["PATH"] = f"{prefix / 'bin'}:{self.environment['PATH']}"
        subprocess.run(install, env=self.environment, check=True)

    def run(self, script):
        command = ["bash", "-euc", script]
        finished = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    clone = copy_tree(tmp_path_factory.mktemp("repository"))
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message=All"]):
        subprocess.run(["git", *arguments], cwd=clone, check=True, capture_output=True)
    return clone


@pytest.mark.ray
def test_the_tutorial_runs_from_a_wheel(repository, real_data, tmp_path):
    downloads = real_data("challenge-2012")
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, repository], check=True)
    installed = Installation(tmp_path, next(tmp_path.glob("*.whl")))
    start, *rest = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)

    installed.run(start)
    (raw := tmp_path / "study/raw/physionet2012").mkdir(parents=True)
    for file in [downloads / "Outcomes-a.txt", *sorted(downloads.glob("set-a/*"))[:2000]]:
        shutil.copy(file, raw)
    installed.run("\n".join(["cd study", *rest]))

    status = installed.home.status("first")
    assert (status["state"], status["winner"]["model_uri"]) == ("finished", "models:/dgpvae-physionet2012/1")
    # An untrained encoder also passes 0.7, so the registered one must be the one that was trained and tested.
    assert status["winner"]["test"] > 0.7
    evaluated = installed.run("cd study; medsweep evaluate first --data physionet2012")
    assert (
        f"{status['winner']['test']:.3f}" == re.search(r"\nrefitted probe on its latents +\d+ +([\d.]+)", evaluated)[1]
    )
    assert status["winner"]["test"] not in status["results"]["test"]["untrained encoder"]["values"]
    (trial,) = (trial for trial in status["confirmations"] if trial["id"] == status["winner"]["model_trial"])

    def share_left(trial, term):
        (_, first), *_, (_, last) = installed.home.history(trial["run_id"], term)
        return last / first

    # By more than batches differ. A winner with a large β gains little but in its KL.
    assert share_left(trial, "loss") < 0.9 and min(share_left(one, "nll") for one in status["confirmations"]) < 0.9
    assert f"{status['winner']['test']:.3f}" in (tmp_path / "study/first-report/report.html").read_text()
    latents = pd.read_csv(tmp_path / "study/predictions/latents.csv")
    assert latents["stay"].nunique() > 1_990
    assert latents["z0"].notna().all()
    untracked = installed.run("cd study; git status --short --untracked-files").split()[1::2]
    assert "dvc.lock" in untracked
    assert not [name for name in untracked if name.startswith(("raw/", "data/", "predictions/"))]


def test_a_starter_project_sweeps_its_own_model_from_a_git_url(repository, tmp_path):
    installed = Installation(tmp_path, f"git+{repository.as_uri()}")
    assert installed.run("python -c 'import medsweep; print(medsweep.__file__)'").startswith(str(installed.packages))

    sweep = "python sweeps/own_model.py --data demo --preset quick --trials 3 --steps 18 --confirm 0 --name own"
    installed.run(f"medsweep init 'my study'; cd 'my study'; {sweep} --in-process")

    assert installed.home.status("own")["winner"]["model_uri"].endswith("-hirid-simulated/1")
