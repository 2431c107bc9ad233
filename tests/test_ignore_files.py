"""Patients' files stay out of git, of a Docker build and of a Ray job's upload, by those tools' own rules."""

import shutil
import subprocess
import zipfile

import pytest
from docker.utils.build import exclude_paths
from ray._private.runtime_env.packaging import create_package

from medsweep.cli.starter.project import write_project
from medsweep_datasets.outputs import writing
from tests.test_layout import ROOT

NAMED_AS_DATA = [
    "raw/IM0001",
    "raw/read.py",
    "data/stays/manifest.json",
    ".dvc/cache/files/md5/ab/cdef",
    ".dvc/config.local",
    "export.csv",
    "EXPORT.CSV",
    "cohort/set-a/132539.txt",
    "sweeps/stays.parquet",
    "scans/case01.nii.gz",
]
UNNAMED = [
    "IM0001",
    "dicom/IM0001",
    "sweeps/IM0001",
    "sweeps/examples/IM0001",
    "sweeps/dicom/IM0001",
    ".env",
    "notes.ipynb",
]
SCRIPT = "infra/stop-if-refused.sh"


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("patient 7000035")


def files_in(folder):
    return {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}


def staged_by_git(folder):
    for command in (["init"], ["add", "."]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return set(subprocess.check_output(["git", "ls-files"], cwd=folder, text=True).splitlines())


@pytest.fixture
def clone(tmp_path):
    for name in ("platform", "models", "datasets", "sweeps", "infra"):
        shutil.copytree(ROOT / name, tmp_path / "clone" / name, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "clone/.dvc").mkdir()
    tops = ["pyproject.toml", "constraints.txt", "README.md", "LICENSE", "dvc.yaml", "params.yaml"]
    for file in [*ROOT.glob(".*ignore"), *(ROOT / name for name in (*tops, ".dvc/config", ".dvc/.gitignore"))]:
        shutil.copy(file, tmp_path / "clone" / file.relative_to(ROOT))
    return tmp_path / "clone"


@pytest.fixture
def study(tmp_path):
    write_project(tmp_path / "study")
    return tmp_path / "study"


def test_every_docker_builder_sees_the_code_and_nothing_else(clone):
    unneeded = ("infra/", ".gitignore", ".rayignore", ".dvcignore")
    needed = {name for name in files_in(clone) if not name.startswith(unneeded) and not name.endswith("py.typed")}
    plant(clone, [*NAMED_AS_DATA, *UNNAMED, ".git/config", "datasets/medsweep_datasets/icu/a.csv", "platform/IM0001"])
    assert not list(clone.rglob("?*.dockerignore"))  # BuildKit would read that one instead
    lines = (clone / ".dockerignore").read_text().splitlines()
    context = exclude_paths(str(clone), [line for line in lines if not line.startswith("#")], "infra/Dockerfile")
    assert {name for name in context if (clone / name).is_file()} == needed | {"infra/Dockerfile", SCRIPT}


@pytest.mark.parametrize("project", ["clone", "study"])
def test_a_ray_job_uploads_the_code_and_nothing_else(request, project, tmp_path):
    folder = request.getfixturevalue(project)
    code = {name for name in files_in(folder) if name.endswith((".py", ".h", ".cpp", "page.html"))}
    plant(folder, [*NAMED_AS_DATA, *UNNAMED])
    create_package(str(folder), tmp_path / "upload.zip", include_gitignore=False)
    uploaded = {name for name in zipfile.ZipFile(tmp_path / "upload.zip").namelist() if not name.endswith("/")}
    assert uploaded == code | {"dvc.yaml", "params.yaml", ".dvc/config"}


@pytest.mark.parametrize("project", ["clone", "study"])
def test_git_stages_the_project_and_no_patient(request, project):
    folder = request.getfixturevalue(project)
    own = files_in(folder)
    plant(folder, NAMED_AS_DATA)
    with writing(folder / "anywhere/masks", "predict") as output:
        output.stage("case01_synthesis.gif").write_text("patient 7000035")
        assert staged_by_git(folder) == own
    with writing(folder, "predict") as output:  # among the user's files, so with no .gitignore of its own
        output.stage("case01_mask.nii.gz").write_text("patient 7000035")
    assert staged_by_git(folder) == own
