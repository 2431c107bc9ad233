"""Trials that fail, checkpoints that are damaged, and running them again."""

import os
from dataclasses import replace
from functools import partial

import pytest
import torch
from ray import tune

from medsweep.storage.layout import open_folder
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import TrialSpec
from medsweep_models import Packing
from tests import tiny

QUICK = ["--name", "s", "--confirm", 0, "--no-test"]


def with_one_pack_for_all(recipe):
    class SharedPack:
        """As in a real pack, one member's error takes down the step of all."""

        dtype = torch.float32

        def __init__(self, config, data, device, may_compile):
            self._build, self._trials = partial(recipe.build, data=data, device=device), {}

        def add(self, key, config, seed, state):
            self._trials[key] = self._build(config, seed=seed)
            if state:
                self._trials[key].load(state)

        def remove(self, key):
            del self._trials[key]

        def train(self, steps):
            trials = self._trials.items()
            return {key: {"loss": torch.stack([t.step()["loss"].detach() for _ in range(steps)])} for key, t in trials}

        def score(self, keys, split):
            return [self._trials[key].score(split) for key in keys]

        def state(self, key):
            return self._trials[key].state()

    return replace(recipe, packing=Packing(SharedPack, lambda config, device: 0, lambda device: 4))


@pytest.mark.ray
def test_a_trial_that_raises_runs_out_of_memory_or_kills_its_worker_fails_alone(run_sweep, home):
    faults = ["none", "raise", "memory", "none", "none", "die"]
    sweep = tiny.UNREGISTERED_SWEEP
    space = {"fault": tune.grid_search(faults), "rate": tune.loguniform(1e-4, 0.1)}  # so that no two are equal
    sweep = replace(sweep, recipe=with_one_pack_for_all(sweep.recipe), space=space)
    run_sweep(*QUICK, "--trials", 6, "--max-devices", 1, sweep=sweep)
    trials, runs = home.status("s")["trials"], home.runs("s")
    assert [trial["state"] == "failed" for trial in trials] == [fault != "none" for fault in faults]
    errors = {trial["config"]["fault"]: runs[trial["run_id"]].data.tags.get("error") for trial in trials}
    assert errors["raise"].startswith("Traceback") and errors["raise"].endswith("\nRuntimeError")
    assert errors["memory"].startswith("Traceback") and "allocate" not in errors["memory"]
    assert "planted fault" in trials[1]["error"] and "allocate" in trials[2]["error"]
    assert "Its worker died 3 times" in errors["die"]
    home.assert_tracked_once("s")


def test_when_every_trial_fails_the_sweep_stops_early(run_sweep, home):
    sweep = replace(tiny.UNREGISTERED_SWEEP, space={"rate": tune.loguniform(1e-4, 0.1), "fault": "raise"})
    output = run_sweep("--name", "all", "--trials", 500, sweep=sweep, status=1)
    assert "RuntimeError" in output and "--retry-failed" in output and "planted fault" not in output
    assert len(home.status("all")["trials"]) < 20


@pytest.mark.ray
def test_quick_failures_do_not_stop_valid_trials_that_have_yet_to_report_nor_does_retrying_them(run_sweep, home):
    space = {
        "fault": tune.grid_search(["none"] + ["raise"] * 10),
        "step_seconds": 0.1,
        "rate": tune.loguniform(1e-4, 0.1),
    }
    flags = [*QUICK, "--trials", 12, "--pack", 9, "--max-devices", 1]
    for again in ([], ["--retry-failed"]):
        run_sweep(*flags, *again, sweep=replace(tiny.UNREGISTERED_SWEEP, space=space))
        assert [trial["state"] == "failed" for trial in home.status("s")["trials"]] == [False] + [True] * 10 + [False]


def test_retry_failed_goes_on_from_the_checkpoint(run_sweep, home, tmp_path):
    flags = [*QUICK, "--trials", 3, "--search", "tpe", "--set", f"raises_unless={tmp_path}/fixed"]
    run_sweep(*flags, status=1)
    failed = [trial["id"] for trial in home.status("s")["trials"] if trial["state"] == "failed"]
    assert failed
    (tmp_path / "fixed").touch()
    run_sweep(*flags, "--retry-failed")
    home.assert_tracked_once("s")
    for trial in home.status("s")["trials"]:
        assert (trial["state"] != "failed", trial["error"]) == (True, None)
        assert not home.client.get_run(trial["run_id"]).data.tags.get("error")
        assert [step for step, _ in home.history(trial["run_id"], "loss")] == list(range(1, trial["step"] + 1))


def test_a_truncated_checkpoint_falls_back_on_the_one_before(icu_data, tmp_path):
    def train(checkpoint, until):
        loop = TrainingLoop(tiny.RECIPE, icu_data, "error", open_folder(tmp_path), torch.device("cpu"))
        config = {"rate": 0.05, "step_log": str(tmp_path / f"from {checkpoint}")}
        reports = loop.advance([TrialSpec("t", config, 1, checkpoint, [3, 9, 27], 1)], []).reports
        while not reports or reports[-1].step < until:
            reports += loop.advance([], []).reports
        return reports

    *_, unbroken = train(0, until=27)
    (tmp_path / "checkpoints/t/9.safetensors").write_bytes((tmp_path / "checkpoints/t/9.safetensors").read_bytes()[:-9])
    (resumed,) = train(9, until=27)
    assert (resumed.losses, resumed.metrics) == (unbroken.losses, unbroken.metrics)
    assert len((tmp_path / "from 9").read_text().splitlines()) == 27 - 3


def test_the_winner_survives_the_truncation_of_its_last_checkpoint(run_sweep, home, icu_data):
    flags = ["--name", "s", "--confirm", 0, "--trials", 1]
    run_sweep(*flags, "--no-test")
    (home.sweep_folder("s") / "checkpoints/t0000/27.safetensors").write_bytes(b"cut")
    run_sweep(*flags)
    (trial,) = home.status("s")["trials"]
    assert home.status("s")["winner"]["test"] == tiny.error_after(trial, icu_data, "test")


@pytest.mark.ray
def test_a_worker_that_dies_exporting_beside_the_evaluation_is_replaced(run_sweep, home, tmp_path):
    def dying_once(trial):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return tiny.inference(trial)

    sweep = replace(tiny.SWEEP, recipe=replace(tiny.RECIPE, inference=dying_once))
    run_sweep("--name", "s", "--trials", 4, "--confirm", 0, "--set", "step_seconds=0.1", sweep=sweep)
    (version,) = home.client.search_model_versions()
    assert (tmp_path / "died").exists()
    assert float(version.tags["validation"]) == home.status("s")["winner"]["validation"]
