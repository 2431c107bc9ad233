"""Whole sweeps of the tiny recipe, with MLflow."""

import re
import shutil
from dataclasses import replace
from statistics import fmean

import mlflow
import pytest
import torch
from ray import tune

from medsweep.driver import pipeline
from medsweep.report.card import origin_of
from medsweep.tracking.resolve import resolve_model
from medsweep_datasets import Shards
from tests import tiny
from tests.records import wait_for


def by_id(trials):
    return {trial["id"]: trial for trial in trials}


@pytest.mark.ray
def test_a_sweep_prunes_confirms_tests_and_registers_once(run_sweep, home, icu_data, tmp_path):
    flags = ["--name", "s", "--set", f"step_log={tmp_path}/steps"]
    output = run_sweep(*flags, sweep=tiny.SWEEP)
    status = home.status("s")
    home.assert_tracked_once("s")
    assert status["state"] == "finished"
    assert {trial["state"] for trial in status["trials"]} == {"pruned", "completed"}

    seeds = {}
    for trial in status["confirmations"]:
        seeds.setdefault(trial["candidate"], []).append(trial["score"])
    finalists = sorted(status["trials"], key=lambda trial: (-trial["step"], trial["score"]))[:2]
    winner = status["winner"]
    assert sorted(seeds) == sorted(["paper", *by_id(finalists)])
    assert not {trial["seed"] for trial in status["confirmations"]} & {trial["seed"] for trial in status["trials"]}
    assert winner["trial"] == min(seeds, key=lambda name: fmean(seeds[name]))
    assert winner["validation"] == sorted(seeds[winner["trial"]])[1]

    kept = {folder.name for folder in (home.sweep_folder("s") / "checkpoints").iterdir()}
    assert kept == {t["id"] for t in status["trials"] + status["confirmations"] if t["state"] == "completed"}

    version = home.client.get_model_version_by_alias("tiny-hirid-simulated", "champion")
    model = mlflow.pyfunc.load_model(version.source)
    test = tiny.score_of(lambda inputs: torch.from_numpy(model.predict(inputs.numpy())), icu_data, "test")
    assert test.metrics["error"] == pytest.approx(winner["test"])
    assert version.tags["data_digest"] == icu_data.manifest.digest
    assert "always zero" in output
    assert f"load_model('{home.sweep_folder('s')}/models/{winner['model_trial']}')" in output

    (tmp_path / "steps").unlink()
    run_sweep(*flags, sweep=tiny.SWEEP)
    assert not (tmp_path / "steps").exists()
    assert home.status("s") == status

    # A worse sweep on the same data gets a version, and not the alias.
    output = run_sweep("--name", "worse", "--set", "rate=1e-6", "--trials", 1, "--confirm", 0, sweep=tiny.SWEEP)
    assert "champion stays on version 1" in output
    assert sorted(int(version.version) for version in home.client.search_model_versions()) == [1, 2]
    assert home.status("worse")["test_openings"] == 2


@pytest.mark.parametrize("search", ["random", "tpe"])
def test_more_trials_run_only_the_new_ones(run_sweep, home, search):
    flags = ["--name", "s", "--search", search, "--confirm", 0, "--no-test"]
    run_sweep(*flags, "--trials", 11)
    before = home.status("s")["trials"]
    run_sweep(*flags, "--trials", 14)
    after = home.status("s")["trials"]
    assert after[:11] == before
    assert len({trial["config"]["rate"] for trial in after}) == 14
    home.assert_tracked_once("s")


def test_no_test_shard_is_opened_until_the_winner_is_fixed(run_sweep, home, hirid_folder, tmp_path):
    data = shutil.copytree(hirid_folder, tmp_path / "shards")
    shard = data / "test-00000.safetensors"
    valid = shard.read_bytes()
    shard.write_bytes(bytes(len(valid)))  # any reader now fails on its hash

    flags = ["--name", "s", "--set", f"step_log={tmp_path}/steps"]
    run_sweep(*flags, "--no-test", data=data)
    winner = home.status("s")["winner"]
    assert (winner["test"], winner["model_uri"]) == (None, None)
    assert "its hash differs" in run_sweep("--name", "other", data=data, status=2)
    assert home.status("other")["winner"]["trial"]

    shard.write_bytes(valid)
    (tmp_path / "steps").unlink()
    run_sweep(*flags, "--log-examples", data=data)
    assert not (tmp_path / "steps").exists()
    status = home.status("s")
    tested = tiny.error_after(by_id(status["confirmations"])[winner["model_trial"]], Shards(data), "test")
    assert (status["winner"]["trial"], status["winner"]["test"]) == (winner["trial"], tested)
    logged = next((home.path / "mlflow-artifacts").rglob("test_patients.csv")).read_text().splitlines()
    assert [line.split(",")[0] for line in logged[1:]] == Shards(data).manifest.splits["test"]


def test_pruned_diverged_and_failed_trials_are_told_apart(run_sweep, home):
    space = {"rate": tune.grid_search([0.1, 0.05, 1e-3, 1e-5]), "fault": tune.grid_search(["none", "nan", "raise"])}
    run_sweep("--name", "s", "--confirm", 0, sweep=replace(tiny.UNREGISTERED_SWEEP, space=space))
    status, runs = home.status("s"), home.runs("s")
    seen = {
        (run.data.params["fault"], run.data.tags["state"], run.info.status): run.data.tags.get("error", "")
        for run in (runs[trial["run_id"]] for trial in status["trials"])
    }
    assert set(seen) == {
        ("none", "completed", "FINISHED"),
        ("none", "pruned", "FINISHED"),
        ("nan", "diverged", "FAILED"),
        ("raise", "failed", "FAILED"),
    }
    assert seen["nan", "diverged", "FAILED"] == "loss is not finite at step 2"
    assert seen["raise", "failed", "FAILED"].endswith("\nRuntimeError")
    assert status["winner"]["config"]["fault"] == "none"


def test_a_sweep_with_no_valid_trial_fails_with_the_reason(run_sweep, home):
    output = run_sweep("--name", "s", "--set", "fault=raise", "--trials", 1, status=1)
    assert "RuntimeError\n`medsweep status s --errors`" in output
    assert home.status("s")["state"] == "failed"


@pytest.mark.ray
def test_a_dead_worker_costs_nothing_and_trial_repeats_the_losses(run_sweep, home, tmp_path):
    flags = ["--name", "s", "--set", f"dies_once_at={tmp_path}/died", "--trials", 1, "--confirm", 0, "--no-test"]
    run_sweep(*flags)
    assert (tmp_path / "died").exists()
    home.assert_tracked_once("s")

    (trial,) = home.status("s")["trials"]
    repeated = re.findall(r"step (\d+): loss (\S+)", run_sweep(*flags, "--trial", trial["id"]))
    assert repeated == [(str(step), f"{loss:.7g}") for step, loss in home.history(trial["run_id"], "loss")]
    assert len(repeated) == 27


def test_a_run_that_a_replaced_driver_made_late_is_dropped(run_sweep, home, monkeypatch):
    evaluate = pipeline.evaluate

    def after_a_rivals_run(split, journal, pool, **options):
        parent = home.client.get_run(wait_for(lambda: journal.state.parent_run_id))
        home.client.create_run(parent.info.experiment_id, tags=parent.data.tags | {"sweep": "s"})
        evaluate(split, journal, pool, **options)

    monkeypatch.setattr(pipeline, "evaluate", after_a_rivals_run)
    run_sweep("--name", "s", "--trials", 1, "--confirm", 0, "--no-test")
    home.assert_tracked_once("s")


def test_a_name_is_not_reused_for_another_sweep(run_sweep):
    run_sweep("--name", "s", "--trials", 1, "--confirm", 0)
    assert "the seed, 0 -> 5" in run_sweep("--name", "s", "--seed", 5, status=2)


@pytest.mark.slow
def test_a_model_name_keeps_two_tasks_apart_and_a_sweeps_name_finds_its_own_version(run_sweep, home):
    flags = ["--trials", 1, "--confirm", 0]
    for task in ("sepsis", "death"):
        run_sweep(*flags, "--name", task, "--model-name", f"tiny-{task}", sweep=tiny.SWEEP)
        assert home.client.get_model_version_by_alias(f"tiny-{task}", "champion").tags["sweep"] == task
        folder, label = resolve_model(task)
        assert label == f"models:/tiny-{task}/1" and origin_of(folder).startswith(f"from the sweep {task}, trained on")
    refusal = run_sweep(*flags, "--name", "death", "--model-name", "other", sweep=tiny.SWEEP, status=2)
    assert "registers its model as tiny-death" in refusal
    assert "--model-name takes" in run_sweep("--model-name", "a/b", status=2)
