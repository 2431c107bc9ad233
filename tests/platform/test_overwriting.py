"""No command replaces a file that it did not write for the same job, without --overwrite."""

import functools
import re
import shutil

import pytest

from medsweep.cli.app import main
from medsweep.driver import run
from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu import hirid
from medsweep_datasets.icu.prepare import prepare
from tests import tiny
from tests.mishaps import contents
from tests.test_layout import ROOT

KEPT = ROOT / "tests/formats/version_1"
MODEL = KEPT / "storage/sweeps/kept/models/t0000-seed0"


@pytest.fixture
def medsweep(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return functools.partial(command, main, "medsweep")


def assert_needs_overwrite(medsweep, out, *arguments):
    before = contents(out, hidden=True)
    refused = medsweep(*arguments, "--out", out)
    assert (refused.status, "add --overwrite" in refused.output, contents(out, hidden=True)) == (2, True, before)
    assert medsweep(*arguments, "--out", out, "--overwrite").status == 0
    assert contents(out, hidden=True) != before


def test_predict_keeps_the_latents_of_another_model_or_input(medsweep, tmp_path):
    table, other_table = KEPT / "expected/new.csv", shutil.copy(KEPT / "expected/new.csv", tmp_path)
    model = shutil.copytree(MODEL, tmp_path / "model")  # loading it writes bytecode beside it
    description = shutil.copytree(MODEL, tmp_path / "other-model") / "MLmodel"
    description.write_text(re.sub(r"model_uuid: \w+", f"model_uuid: {'a' * 32}", description.read_text()))
    assert [medsweep("predict", model, table, "--out=out").status for _ in range(2)] == [0, 0]
    assert_needs_overwrite(medsweep, tmp_path / "out", "predict", description.parent, table)
    assert_needs_overwrite(medsweep, tmp_path / "out", "predict", description.parent, other_table)


def test_prepare_keeps_another_data_set(medsweep, tmp_path):
    out = shutil.copytree(KEPT / "shards/stays", tmp_path / "out")
    assert_needs_overwrite(medsweep, out, "prepare", "sprites", "--series=5")
    assert (Shards(out).manifest.name, medsweep("prepare", "sprites", "--series=4", "--out=out").status) == (
        "sprites",
        0,
    )


def test_simulated_files_stay_apart_from_real_ones(medsweep, tmp_path):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/general_table.csv").write_text("real")
    assert_needs_overwrite(medsweep, tmp_path / "raw", "simulate", "hirid", "--stays=3")


def test_a_sweep_holds_its_shards_from_its_first_check(command, hirid_raw, hirid_folder, tmp_path, monkeypatch):
    def prepare_again(plan):
        prepare(hirid.SOURCE, hirid_raw, folder)
        raise InputError("The shards were replaced.")

    folder = shutil.copytree(hirid_folder, tmp_path / "shards")
    monkeypatch.setattr(run, "check", prepare_again)
    assert "A sweep is reading the shards" in command(tiny.UNREGISTERED_SWEEP.main, "tiny.py", "--data", folder).output
