"""A shard that cannot be read after a sweep's checks is no fault of a trial."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from medsweep.data.remote import shards_in
from medsweep.data.waiting import waiting
from medsweep.errors import StorageError
from medsweep.storage import folder as folders
from medsweep.storage.layout import open_folder
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import TrialSpec
from medsweep_datasets import InputError, Shards
from tests import tiny

FAULTS = {
    "missing": lambda file: file.unlink(),
    "half copied": lambda file: file.write_bytes(file.read_bytes()[:100]),
    "unreadable": lambda file: (file.unlink(), file.mkdir()),  # modes would not stop root
}


@pytest.fixture
def shard(hirid_folder, tmp_path, new_home, monkeypatch):
    """A training shard in a copy of the data, which is put right as soon as anything waits for it."""
    file = shutil.copytree(hirid_folder, tmp_path / "shards") / "train-00000.safetensors"

    def restore(seconds):
        if file.is_dir():
            file.rmdir()
        shutil.copy(hirid_folder / file.name, file)

    monkeypatch.setattr(folders, "time", SimpleNamespace(monotonic=folders.time.monotonic, sleep=restore))
    return file


def advance(data, tmp_path):
    loop = TrainingLoop(tiny.RECIPE, data, "error", open_folder(tmp_path / "sweep"), torch.device("cpu"))
    return loop.advance([TrialSpec("a", {}, 1, 0, [1], 1)], [])


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote"])
def test_a_worker_waits_for_a_shard(shard, tmp_path, fault, is_remote, capsys):
    data = shards_in(open_folder(shard.parent)) if is_remote else waiting(Shards(shard.parent))
    data.verify()
    FAULTS[fault](shard)
    assert [report.state for report in advance(data, tmp_path).reports] == ["completed"]
    assert f"Cannot read shard {shard}" in capsys.readouterr().out


def test_a_damaged_shard_stops_the_sweep_and_fails_no_trial(shard, tmp_path):
    (data := shards_in(open_folder(shard.parent))).verify()
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(StorageError, match="its hash differs"):
        advance(data, tmp_path)


def test_a_shard_that_is_missing_from_the_start_is_refused_at_once(shard):
    (data := waiting(Shards(shard.parent))).verify()
    shard.unlink()
    with pytest.raises(InputError, match="is missing"):
        data.verify()


def test_a_cache_that_cannot_be_written_is_done_without(shard, tmp_path, monkeypatch):
    monkeypatch.setenv("MEDSWEEP_CACHE", str(shard / "cache"))
    assert [report.state for report in advance(shards_in(open_folder(shard.parent)), tmp_path).reports] == ["completed"]


@pytest.mark.slow
def test_a_sweep_whose_shard_stays_away_stops_and_resumes_with_no_failed_trial(shard, home, monkeypatch):
    def build(*arguments):
        if not folders.OUTAGE_PATIENCE_SECONDS:
            shard.unlink(missing_ok=True)
        return tiny.TinyTrial(*arguments)

    sweep = replace(tiny.UNREGISTERED_SWEEP, recipe=replace(tiny.UNREGISTERED_SWEEP.recipe, build=build))
    flags = {"data": shard.parent, "name": "away", "in_process": True, "trials": 2, "confirm": 0, "steps": 3}
    monkeypatch.setattr(folders, "OUTAGE_PATIENCE_SECONDS", 0)
    with pytest.raises(StorageError, match="Cannot read shard"):
        sweep.run(**flags)
    monkeypatch.setattr(folders, "OUTAGE_PATIENCE_SECONDS", 60)
    folders.time.sleep(0)
    sweep.run(**flags, resume_anyway=True)
    assert {trial["state"] for trial in home.status("away")["trials"]} <= {"completed", "pruned"}
