"""`medsweep sync --all`, into a tracker that has lost everything."""

import shutil

import pytest

from medsweep.tracking.resolve import resolve_model
from tests.records import Home
from tests.winners import MODEL, add_winner, finished_sweep, start_sweep


@pytest.fixture
def new_tracker(home, empty_database, monkeypatch):
    def switch():
        shutil.copy(empty_database, home.path / "new.db")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home.path}/new.db")

    return switch


def registry(home):
    found = home.client.search_model_versions()
    return {int(v.version): (v.tags["sweep"], v.tags["trial"], v.tags["validation"]) for v in found}


@pytest.mark.slow
def test_every_version_gets_its_number_back(medsweep, home, new_tracker):
    scores = {"a": 0.5, "b": 0.6, "gone": 0.9, "deleted": 0.95}
    for name, score in scores.items():
        finished_sweep(name, score)
    for name in ("b", "gone", "a"):
        medsweep("sync", name)
    add_winner("b", 0.55)
    medsweep("sync", "b")
    medsweep("sync", "deleted")
    home.client.delete_model_version("m", 5)
    medsweep("sync", "deleted")
    shutil.rmtree(home.sweep_folder("gone"))
    finished_sweep("0-unregistered", 0.1)

    new_tracker()
    for _ in range(2):
        medsweep("sync", "--all")
        assert registry(home) == {
            1: ("b", "t0000", "0.6"),
            3: ("a", "t0000", "0.5"),
            4: ("b", "t0001", "0.55"),
            6: ("0-unregistered", "t0000", "0.1"),
        }
    assert home.client.get_model_version_by_alias("m", "champion").tags["validation"] == "0.6"
    assert "models:/m/4" in medsweep("status", "b")


def test_one_sweep_alone_does_not_take_anothers_number(medsweep, home, new_tracker):
    for name in ("first", "second"):
        finished_sweep(name, 0.5)
        medsweep("sync", name)
    new_tracker()
    medsweep("sync", "second")
    assert registry(home) == {2: ("second", "t0000", "0.5")}


def test_a_damaged_journal_is_named_and_the_rest_are_copied(medsweep, home):
    finished_sweep("valid", 0.5)
    start_sweep("damaged")
    (home.sweep_folder("damaged") / "journal/00000000.json").write_text("{")
    assert "damaged: " in medsweep("sync", "--all", status=1)
    assert list(registry(home)) == [1]
    assert "either" in medsweep("sync", status=2)


def test_a_home_that_was_moved_keeps_its_models_and_writes_nothing_to_the_old_place(medsweep, home, monkeypatch):
    finished_sweep("before", 0.5)
    medsweep("sync", "before")
    moved = Home(home.path.rename(home.path.with_name("moved here")))
    monkeypatch.setenv("MEDSWEEP_HOME", str(moved.path))
    finished_sweep("after", 0.6)
    medsweep("sync", "after")

    for version in (1, 2):
        folder, _ = resolve_model(f"models:/m/{version}")
        assert (folder / "model.py").read_bytes() == (MODEL / "model.py").read_bytes()
    assert not home.path.exists()
