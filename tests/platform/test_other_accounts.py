"""On a shared machine with umask 022, another account can read nothing that holds a patient's id."""

import functools
import hashlib
import os
import shutil

import pytest
import yaml

from medsweep.cli.app import main
from medsweep.data.cache import cached
from medsweep.data.resolve import open_data
from medsweep.journal.lease import holding_lease
from medsweep.storage.layout import sweep_folder
from medsweep.storage.manifests import save_manifest
from medsweep_datasets import Shards
from tests import own_table
from tests.mishaps import as_account, needs_root, open_to_all, readable_by_others
from tests.records import Home
from tests.test_layout import ROOT

pytestmark = needs_root

KEPT = ROOT / "tests/formats/version_1"
COLUMNS = [f"--{option}={column}" for option, column in own_table.LONG.items()]
ID = "S01"  # of a stay, here and in the stored sweep
LAB = 4242  # a group's id


@pytest.fixture
def machine(command, monkeypatch):
    with open_to_all() as folder:
        monkeypatch.chdir(folder)
        monkeypatch.setenv("MEDSWEEP_HOME", str(folder / "home"))
        yield folder


@pytest.fixture
def medsweep(command):
    def run(*arguments):
        finished = command(main, "medsweep", *arguments)
        assert finished.status == 0, finished.output

    return run


def export(path, stays=30):
    own_table.long_rows(stays, hours=12).drop(columns="Patient").to_csv(path, index=False)


def left_open(folder):
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def test_what_commands_write_is_closed(machine, medsweep, monkeypatch, tmp_path):
    monkeypatch.setenv("MEDSWEEP_CACHE", str(machine / "elsewhere"))
    export(machine / "export.csv")
    medsweep("prepare", "table", "export.csv", "--out=data/stays", "--label=Died", *COLUMNS)
    model = shutil.copytree(KEPT / "storage/sweeps/kept/models/t0000-seed0", tmp_path / "model")
    medsweep("predict", model, KEPT / "expected/new.csv", "--out=.")
    save_manifest(Shards("data/stays").manifest)
    with holding_lease(sweep_folder("s")):
        sweep_folder("s").write("scores/test/t0000.safetensors", ID.encode())
    cached(hashlib.sha256(ID.encode()).hexdigest(), ID.encode)

    assert readable_by_others(machine, ID) == ["export.csv"]  # the user's own
    left_open(machine)
    assert len(readable_by_others(machine, ID)) == 6


@pytest.mark.parametrize("variable", ["MEDSWEEP_HOME", "MEDSWEEP_STORAGE"])
def test_any_command_closes_what_the_first_release_left_open(machine, medsweep, monkeypatch, variable):
    shutil.copytree(KEPT / "storage", machine / "old/storage")
    monkeypatch.setenv(variable, str(machine / ("old" if variable == "MEDSWEEP_HOME" else "old/storage")))
    (machine / "old/storage/notes.txt").write_text(f"The user's own, on {ID}")
    left_open(machine)
    assert len(readable_by_others(machine, ID)) > 1
    medsweep("list")
    assert readable_by_others(machine, ID) == ["old/storage/notes.txt"] * (variable == "MEDSWEEP_STORAGE")


def test_a_groups_storage_is_open_to_its_members_alone(machine, monkeypatch):
    (storage := machine / "lab").mkdir()
    os.chown(storage, 0, LAB)
    storage.chmod(0o2775)
    monkeypatch.setenv("MEDSWEEP_STORAGE", str(storage))

    def take_turn(number):
        with holding_lease(sweep := sweep_folder("s")):
            sweep.create(f"scores/{number}", ID.encode())
            return [sweep.read(f"scores/{name}").decode() for name in sweep.names("scores")]

    assert as_account(functools.partial(take_turn, 1), 5001, [LAB]) == [ID]
    assert as_account(functools.partial(take_turn, 2), 5002, [LAB]) == [ID, ID]
    assert readable_by_others(machine, ID) == []


@pytest.mark.slow
def test_dvc_versions_the_shards_and_its_copies_are_closed(machine, medsweep, monkeypatch, tmp_path):
    medsweep("init", "study")
    monkeypatch.chdir(study := machine / "study")
    run = functools.partial(Home(tmp_path / "home").run, cwd=study)
    (study / "raw").mkdir()
    export(study / "raw/stays.csv")
    params = {"stays": {"raw": "raw/stays.csv", "label": "Died", **own_table.LONG}}
    (study / "params.yaml").write_text(yaml.safe_dump(yaml.safe_load((study / "params.yaml").read_text()) | params))
    run("git", "init")
    run("dvc", "repro", "stays")
    assert readable_by_others(machine, ID) == ["study/raw/stays.csv"]

    first = open_data("stays", "", study)
    export(study / "raw/stays.csv", stays=40)
    with first.held(), pytest.raises(AssertionError, match="A sweep is reading"):
        run("dvc", "repro", "stays")
    first.verify()

    shutil.rmtree(study / "data")
    run("dvc", "checkout", "stays")
    assert "study/data/stays/manifest.json" in readable_by_others(machine, ID)  # by DVC's own modes
    assert open_data("stays", "", study).manifest == first.manifest
    assert readable_by_others(machine, ID) == ["study/raw/stays.csv"]

    medsweep("prepare", "table", "raw/stays.csv", "--out=by-hand", "--label=Died", *COLUMNS)
    run("dvc", "add", "by-hand")
    run("git", "add", ".")
    staged = run("git", "ls-files").split()
    assert {"dvc.lock", "by-hand.dvc"} <= set(staged)
    assert not [name for name in staged if ID in (study / name).read_text()]
