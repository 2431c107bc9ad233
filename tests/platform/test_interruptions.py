"""Each command that writes, killed at random points and on a full disk, leaves the earlier outputs whole."""

import functools
import gc
import random
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from medsweep.cli.app import main
from medsweep.journal.status import read_state
from medsweep.pages import files as page_files
from medsweep.report import build
from medsweep_datasets import Shards
from medsweep_datasets.outputs.staging import READY_FOLDER
from tests import own_table
from tests.mishaps import contents, fill, hidden_names, killed_at, small_disk
from tests.test_layout import ROOT

pytestmark = pytest.mark.slow

KEPT = ROOT / "tests/formats/version_1"
KILLS = 6
COLUMNS = [f"--{option}={column}" for option, column in own_table.LONG.items()]


@dataclass
class Job:
    """A command that has run once, and would give other files if it ran again."""

    arguments: list
    out: Path
    read: Callable = contents

    def __post_init__(self):
        self.old = self.read(self.out)
        self._copy = shutil.copytree(self.out, Path(self.out.parents[1], "earlier"))

    def restore(self):
        shutil.rmtree(self.out)
        shutil.copytree(self._copy, self.out)


def read_shards(folder):
    shards = Shards(folder)
    return {
        "digest": shards.manifest.digest,
        **{split: [one["values"].tobytes() for one in shards.read(split)] for split in shards.manifest.splits},
    }


@pytest.fixture
def medsweep(command, home):
    shutil.copytree(KEPT / "storage", home.path / "storage")
    return functools.partial(command, main, "medsweep")


@pytest.fixture(scope="module")
def drawn():
    """Building a report's page and drawing its charts take seconds, and write nothing."""
    return {}


@pytest.fixture(params=["prepare", "predict", "report"])
def job_in(request, medsweep, tmp_path, monkeypatch, drawn):
    table = tmp_path / "stays.csv"

    def export(stays):
        own_table.long_rows(stays, hours=12).drop(columns=["Patient", "Died"]).to_csv(table, index=False)

    def once(key, function, *arguments):
        return drawn[key] if key in drawn else drawn.setdefault(key, function(*arguments))

    def make(disk):
        arguments = {
            "prepare": ["prepare", "table", table, *COLUMNS],
            "predict": ["predict", "kept", table],
            "report": ["report", "kept"],
        }[request.param] + ["--out", disk / "out"]
        page, render = build.report_page, page_files.render
        monkeypatch.setattr(build, "report_page", lambda state: once("page", page, state))
        monkeypatch.setattr(page_files, "render", lambda chart, forms: once(chart.name, render, chart, forms))
        export(stays=30)
        assert (first := medsweep(*arguments)).status == 0, first.output

        export(stays=40)
        monkeypatch.setattr(page_files.tables, "as_csv", lambda table: "other numbers")
        monkeypatch.setattr(page_files.tables, "cell_text", lambda *cell: "other numbers")
        return Job(arguments, disk / "out", read_shards if request.param == "prepare" else contents)

    return make


def run_until(change, arguments, folder):
    def run():
        sys.argv = ["medsweep", *map(str, arguments)]
        with pytest.raises(SystemExit, match="0"):
            main()

    # MLflow keeps the last model. If the child freed it, it would wait for threads that were not forked.
    gc.unfreeze()
    _kept_alive = gc.get_objects()
    return killed_at(change, run, folder)


def test_a_killed_command_leaves_whole_files_and_the_next_run_tidies_up(job_in, medsweep, tmp_path):
    job = job_in(tmp_path / "disk")
    changes = run_until(None, job.arguments, job.out)
    new, hidden = job.read(job.out), hidden_names(job.out)
    assert new != job.old

    for change in random.Random(0).sample(range(changes), KILLS):
        job.restore()
        assert run_until(change, job.arguments, job.out) is None
        found = job.read(job.out)
        if job.read is contents and (job.out / READY_FOLDER).exists():  # killed among the renames
            assert found.keys() == new.keys()
            assert all(found[name] in (job.old[name], new[name]) for name in found)
        else:
            assert found in (job.old, new)
        assert medsweep(*job.arguments).status == 0
        assert (job.read(job.out), hidden_names(job.out.parent)) == (new, hidden)


def test_a_full_disk_changes_nothing_and_the_error_names_the_folder(job_in, medsweep, tmp_path):
    with small_disk(tmp_path / "disk", 4096) as disk:
        job = job_in(disk)
        before, needed = contents(job.out, hidden=True), sum(map(len, contents(job.out).values()))
        for room in (0, needed // 3, needed - 1):
            filler = fill(disk, but_bytes=room)
            failed = medsweep(*job.arguments)
            assert failed.status == 1
            assert f"Cannot write to {job.out}: No space left on device." in failed.output
            assert contents(job.out, hidden=True) == before
        filler.unlink()
        assert medsweep(*job.arguments).status == 0
        assert job.read(job.out) != job.old


def results_in(sweep):
    """All but the checkpoints and the lease."""
    spent = ("checkpoints/", "progress.", "driver.lock")
    return {name: content for name, content in contents(sweep).items() if not name.startswith(spent)}


def test_a_killed_clean_keeps_the_results_and_the_next_one_finishes(medsweep, home):
    sweep, stored = home.sweep_folder("kept"), KEPT / "storage/sweeps/kept"
    changes = run_until(None, ["clean", "kept"], sweep)
    cleaned = contents(sweep / "checkpoints")
    assert cleaned != contents(stored / "checkpoints")

    for change in random.Random(0).sample(range(changes), KILLS):
        shutil.copytree(stored, sweep, dirs_exist_ok=True)
        assert run_until(change, ["clean", "kept"], sweep) is None
        assert results_in(sweep) == results_in(stored)
        assert cleaned.items() <= contents(sweep / "checkpoints").items() <= contents(stored / "checkpoints").items()
        (sweep / "scores" / f".{'0a' * 16}").write_text("half of what a killed worker was writing")
        assert medsweep("clean", "kept").status == 0
        assert (contents(sweep / "checkpoints"), hidden_names(sweep)) == (cleaned, set())


def test_clean_frees_room_on_a_full_disk(medsweep, tmp_path, monkeypatch):
    with small_disk(tmp_path / "disk", 4096) as disk:
        monkeypatch.setenv("MEDSWEEP_STORAGE", str(shutil.copytree(KEPT / "storage", disk / "storage")))
        fill(disk)
        assert medsweep("clean", "kept").status == 0
        assert shutil.disk_usage(disk).free > 0
        assert results_in(disk / "storage/sweeps/kept") == results_in(KEPT / "storage/sweeps/kept")
        assert read_state("kept").exported
