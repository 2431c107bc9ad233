import re

import pytest

from medsweep.cli.app import main
from tests.test_layout import ROOT


def test_init_writes_beside_the_users_files_and_never_over_them(command, tmp_path):
    project = tmp_path / "study"
    project.mkdir()
    (project / "params.yaml").write_text("mine")
    refused = command(main, "medsweep", "init", project)
    assert (refused.status, [path.name for path in project.iterdir()]) == (2, ["params.yaml"])
    assert "already has params.yaml" in refused.output

    (project / "params.yaml").rename(project / "notes.txt")
    assert command(main, "medsweep", "init", project).status == 0
    assert (project / "notes.txt").read_text() == "mine"
    assert re.search(r"^medsweep(==| @ ).+^torch==[\d.]+$", (project / "requirements.txt").read_text(), re.M | re.S)
    for script in ("dgpvae_hirid", "sdtnet_acdc", "own_model"):
        assert (project / f"sweeps/{script}.py").read_text() == (ROOT / f"sweeps/{script}.py").read_text()


@pytest.mark.slow
def test_dvc_passes_a_list_in_the_params_as_a_flag_for_each(command, home, tmp_path):
    study = tmp_path / "study"
    assert command(main, "medsweep", "init", study).status == 0
    (study / "params.yaml").write_text("stays: {ignore: [sex, unit]}\n")
    (study / "dvc.yaml").write_text("stages: {stays: {cmd: 'echo ${stays}'}}\n")
    home.run("git", "init", cwd=study)
    assert "--ignore sex --ignore unit" in home.run("dvc", "repro", cwd=study)
