"""The Dockerfile's steps, as far as they run with no engine and no package index."""

import re
import shlex
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path
from string import Template

import pytest
from docker.utils.build import exclude_paths

from tests.test_layout import ROOT

TRITON_OF_TORCH = {"2.13.0": "3.7.1"}  # from the Requires-Dist of its CUDA build


def test_the_pins_admit_torchs_cuda_build():
    """The tests' CPU build requires no Triton, so no install here would show a conflict."""
    pins = dict(re.findall(r"^(\S+)==(\S+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    assert pins["triton"] == TRITON_OF_TORCH[pins["torch"]]


def instructions():
    text = (ROOT / "infra/Dockerfile").read_text().replace("\\\n", " ")
    return re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE)


def copy_context(destination):
    patterns = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    for name in exclude_paths(str(ROOT), patterns, "infra/Dockerfile"):
        if (ROOT / name).is_file():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, destination / name)


@pytest.mark.slow
def test_the_context_installs_and_the_image_has_what_the_manifests_run(tmp_path):
    """A new environment borrows this one's libraries, in place of the steps that download."""
    venv.create(prefix := tmp_path / "environment", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    environment, arguments = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(tmp_path)}, {}
    for keyword, rest in instructions():
        if keyword == "WORKDIR":
            (folder := tmp_path / rest.lstrip("/")).mkdir()
        elif keyword == "COPY" and rest.endswith(" . ."):
            copy_context(folder)
        elif keyword == "RUN" and "--editable" in rest:
            step = rest.partition("&&")[0].replace("--editable", "")  # for which Hatchling would download a library
            install = f"python -m {step} --no-index --no-build-isolation --ignore-installed --no-deps --quiet"
            subprocess.run(install, shell=True, cwd=folder, env=environment, check=True)
        elif keyword == "ARG":
            arguments[rest.partition("=")[0]] = "abc123"
        elif keyword == "ENV":
            values = shlex.split(Template(rest).substitute(environment | arguments))
            environment |= dict(value.split("=", 1) for value in values)

    assert environment["MEDSWEEP_COMMIT"] == "abc123"
    assert "/usr/local/nvidia/lib64" in environment["LD_LIBRARY_PATH"].split(":")
    where = "python -c 'import medsweep.settings as settings; print(settings.__file__)'"
    output = subprocess.check_output(f"medsweep --help && {where}", shell=True, cwd=folder, env=environment, text=True)
    assert "doctor" in output and output.splitlines()[-1].startswith(str(prefix))
    named = re.findall(r"\S+\.(?:py|sh)\b", (ROOT / "infra/base/ray-jobs.yaml").read_text())
    assert named and all((folder / name).exists() for name in named)
