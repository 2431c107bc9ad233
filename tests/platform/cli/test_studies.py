"""`compare`, `list`, `export` and `delete`."""

import io
import re
from dataclasses import replace
from pathlib import Path
from shutil import copytree
from statistics import fmean

import numpy as np
import pytest

from medsweep.journal import summary
from medsweep.journal.lease import holding_lease
from medsweep.journal.status import read_state
from medsweep.storage.layout import sweep_folder
from medsweep.storage.results import load_score
from medsweep.tracking.ui import experiment_with_view
from medsweep_datasets import Shards
from tests import tiny, ward
from tests.winners import add_winner, finished_sweep, start_sweep

ONE_TRIAL = ["--trials", 1, "--confirm", 3]
NO_PAPER = replace(tiny.UNREGISTERED_SWEEP, recipe=replace(tiny.UNREGISTERED_SWEEP.recipe, paper=None))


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_an_export_leaves_out_a_script_that_names_a_patient_or_a_stay(command, medsweep, home, tmp_path):
    rows = ward.rows(60)
    rows["mrn"] = "MRN-4" + rows["stay"].str[1:].str.zfill(3)
    rows["stay"] = rows["mrn"].str.replace("MRN", "STAY")
    rows["died"] = rows["stay"].str[-1].isin(["1", "2", "3"]).astype(int)
    rows = rows.assign(**{f"V{n}": rows["MAP"] + n * rows["Temp"] for n in range(14)})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--stay=stay", "--time=minute", "--label=died", "--patient=mrn"]
    medsweep("prepare", "table", tmp_path / "rows.csv", "--out", tmp_path / "d", *flags)
    assert Shards(tmp_path / "d").manifest.prepared_with == flags
    scripts = {"patient": "# withdrew: MRN-4001", "stay": 'EXCLUDED = ["STAY-4017"]'}
    scripts["secrets"] = 'URL, DB_PASSWORD = "s3://me:hunter2@host", None\nos.environ["API_TOKEN"] = "hunter2"'
    for name, text in scripts.items():
        (script := tmp_path / f"{name}.py").write_text(text)
        flags = ["--data", tmp_path / "d", "--in-process", "--name", name, "--no-test", *ONE_TRIAL]
        assert command(NO_PAPER.main, script, *flags).status == 0
        output = medsweep("export", name, "--out", out := tmp_path / name)
        assert (f"{name}.py is left out" not in output) == (out / f"code/{name}.py").exists() == (name == "secrets")
        files = (file for file in out.rglob("*.*") if "tests" not in file.parts)
        assert not [file for file in files if re.search(b"(MRN|STAY)-40|hunter2", file.read_bytes())]
    repeats = re.findall(r"^python code/.*", (out / "README.md").read_text(), re.MULTILINE)
    assert len(repeats) == 2 and all("--no-test" in line for line in repeats)


@pytest.mark.slow
def test_delete_and_the_leaderboard_find_the_runs_after_a_sync_to_another_tracker(
    medsweep, home, tmp_path, monkeypatch
):
    finished_sweep("s", 0.5)
    medsweep("sync", "s")
    run = home.client.get_run(home.status("s")["parent_run_id"]).info
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/other.db")
        elsewhere.chdir(tmp_path)
        medsweep("sync", "s")
    assert home.status("s")["parent_run_id"] != run.run_id
    assert experiment_with_view(read_state("s")) == run.experiment_id
    assert "Its runs there stay" in medsweep("delete", "s", "--yes")
    assert not (home.runs("s") or home.client.search_model_versions())
    assert len([*home.path.rglob("MLmodel")]) == 1  # the other tracker's, whose files are in this home too
