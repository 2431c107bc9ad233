"""`compare`, `list`, `export` and `delete`."""

import io
import re
from dataclasses import replace
from pathlib import Path
from shutil import copytree
from statistics import fmean

import numpy as np
import pytest

from medsweep.cli.app import main
from medsweep.journal import summary
from medsweep.journal.lease import holding_lease
from medsweep.storage.layout import sweep_folder
from medsweep.storage.results import load_score
from medsweep_datasets import Shards
from tests import tiny, ward
from tests.winners import add_winner, finished_sweep, start_sweep

ONE_TRIAL = ["--trials", 1, "--confirm", 3]
NO_PAPER = replace(tiny.UNREGISTERED_SWEEP, recipe=replace(tiny.UNREGISTERED_SWEEP.recipe, paper=None))


@pytest.fixture
def medsweep(command):
    def run(*arguments, status=0):
        finished = command(main, "medsweep", *arguments)
        assert finished.status == status, finished.output
        return finished.output

    return run


def patients_errors(home, name):
    seeds = [load_score(sweep_folder(name), trial["id"], "test") for trial in home.status(name)["confirmations"]]
    return np.mean([score.per_patient["error"].numpy() for score in seeds], axis=0)


def test_compare_names_the_differences_and_pairs_the_winners_by_patient(run_sweep, medsweep, home):
    for name, rate in (("a", 0.0005), ("b", 0.0006)):
        run_sweep("--name", name, *ONE_TRIAL, "--set", f"rate={rate}", sweep=NO_PAPER)
    output = medsweep("compare", "a", "b")
    assert "rate, 0.0005 -> 0.0006" in output and "digest" not in output
    lead, low, high = map(float, re.search(r"\nb +test +(\S+) \[(\S+), (\S+)\]", output).groups())

    first, second = patients_errors(home, "a"), patients_errors(home, "b")
    paired = 2.07 * (first - second).std(ddof=1) / len(first) ** 0.5  # Student's t for these 23 patients
    assert lead == pytest.approx((first - second).mean(), rel=0.02)
    assert 0.8 * paired < (high - low) / 2 < 1.5 * paired < first.std() / len(first) ** 0.5
    assert home.status("a")["test_openings"] == 1 and home.status("b")["test_openings"] == 2


def test_compare_tests_nothing_across_other_patients_and_refuses_an_unfinished_sweep(medsweep):
    finished_sweep("a", 0.5)
    finished_sweep("b", 0.9, digest="b" * 64)
    start_sweep("c")
    output = medsweep("compare", "a", "b")
    assert "the data digest, aaaaaaaa -> bbbbbbbb" in output and "no test: they were not scored on the same" in output
    assert "c has not finished" in medsweep("compare", "a", "c", status=2)
    assert "two or more different" in medsweep("compare", "a", "a", status=2)


def test_list_shows_the_means_over_seeds_and_reads_no_journal_of_an_ended_sweep(run_sweep, medsweep, home, monkeypatch):
    run_sweep("--name", "s", "--trials", 2)
    means = [fmean(home.status("s")["results"][split]["winner"]["values"]) for split in ("validation", "test")]
    monkeypatch.delattr(summary, "read_facts")
    assert re.search(
        r"\ns +finished +hirid-simulated +2 +error +{:.3f} ± .*\(3\) +{:.3f} ± ".format(*means), medsweep("list")
    )


def test_list_follows_the_journal_when_its_cache_is_stale_or_damaged(medsweep, home):
    finished_sweep("s", 0.5)
    assert "0.500" in medsweep("list")
    add_winner("s", 0.75)
    assert "0.750" in medsweep("list")
    (home.sweep_folder("s") / "summary.json").write_text("{")
    assert "0.750" in medsweep("list")


def test_delete_asks_first_and_takes_only_its_own(run_sweep, medsweep, home, monkeypatch):
    for name in ("gone", "stays"):
        run_sweep("--name", name, "--trials", 2, "--confirm", 0, "--log-examples", sweep=tiny.SWEEP)
    with holding_lease(sweep_folder("gone")):
        assert "already running" in medsweep("delete", "gone", "--yes", status=1)
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    asked = medsweep("delete", "gone", status=2)
    assert "3 runs" in asked and "models:/tiny-hirid-simulated/1, and its alias champion" in asked
    assert len(home.runs("gone")) == 3

    medsweep("delete", "gone")
    assert not (home.sweep_folder("gone").exists() or home.runs("gone") or "gone" in medsweep("list"))
    assert [version.tags["sweep"] for version in home.client.search_model_versions()] == ["stays"]
    artifacts = home.path / "mlflow-artifacts"
    assert [len(list(artifacts.rglob(name))) for name in ("test_patients.csv", "MLmodel")] == [1, 1]
    home.assert_tracked_once("stays")
    run_sweep("--name", "gone", "--trials", 1, "--confirm", 0)
    assert home.status("gone")["test_openings"] == 3


def test_a_users_copy_of_a_version_outlives_its_sweep(medsweep, home):
    finished_sweep("s", 0.5)
    medsweep("sync", "s")
    home.client.copy_model_version("models:/m/1", "production")
    assert "models:/production/1 stays" in medsweep("delete", "s", "--yes")
    assert Path(home.client.get_model_version_download_uri("production", 1).removeprefix("file://"), "MLmodel").exists()


def test_an_export_leaves_out_a_script_that_lists_patients(command, medsweep, home, tmp_path):
    rows = ward.rows(60)
    rows["stay"] = "MRN-4" + rows["stay"].str[1:].str.zfill(3)
    rows["died"] = rows["stay"].str[-1].isin(["1", "2", "3"]).astype(int)
    rows.assign(**{f"V{n}": rows["MAP"] + n * rows["Temp"] for n in range(14)}).to_csv(
        tmp_path / "rows.csv", index=False
    )
    medsweep(
        "prepare",
        "table",
        tmp_path / "rows.csv",
        "--out",
        tmp_path / "d",
        "--stay=stay",
        "--time=minute",
        "--label=died",
    )
    assert Shards(tmp_path / "d").manifest.prepared_with == ["--stay=stay", "--time=minute", "--label=died"]
    for name, text in (("lists", 'EXCLUDED = ["MRN-4001", "MRN-4017"]'), ("plain", 'URL = "s3://me:hunter2@host"')):
        (script := tmp_path / f"{name}.py").write_text(text)
        assert (
            command(NO_PAPER.main, script, "--data", tmp_path / "d", "--in-process", "--name", name, *ONE_TRIAL).status
            == 0
        )
        output = medsweep("export", name, "--out", tmp_path / name)
        assert (f"{name}.py is left out" in output, (tmp_path / name / f"code/{name}.py").exists()) == (
            name == "lists",
            name == "plain",
        )
        assert not [
            f
            for f in (tmp_path / name).rglob("*.*")
            if re.search(b"MRN-40|hunter2", f.read_bytes()) and "tests" not in f.parts
        ]


def test_a_released_sweep_is_exported_with_what_it_has_and_says_what_it_lacks(medsweep, home, tmp_path):
    copytree(Path(__file__).parents[2] / "formats/version_1/storage", home.path / "storage")
    output = medsweep("export", "kept", "--out", tmp_path / "out")
    assert "There is no code" in output and "The model is left out" in output
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {"README.md", "report", "trials.csv"}
    start_sweep("unfinished")
    assert "has not finished" in medsweep("export", "unfinished", "--out", tmp_path / "other", status=2)


def test_help_gives_a_switch_no_value(medsweep, command):
    for output in (
        medsweep("--help"),
        medsweep("sync", "--help"),
        command(tiny.SWEEP.main, "tiny.py", "--help").output,
    ):
        assert "--help" in output and "<bool>" not in output
