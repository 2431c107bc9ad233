"""A device that is lost, one whose memory is full, and the record of what ran on it."""

from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from ray import tune

from medsweep.storage.layout import open_folder
from medsweep.workers import worker
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import TrialSpec
from medsweep_models import Baseline, dgpvae
from tests import tiny
from tests.models.own import networks
from tests.platform.workers.test_failures import QUICK, with_one_pack_for_all

CPU = torch.device("cpu")
STICKY = "CUDA error: an illegal memory access was encountered"


def losing_the_device_once(marker, during):
    """As after a sticky CUDA error, every later use of the device in that process raises."""

    def use_the_device(now):
        if now == during and not marker.exists():
            marker.touch()
            torch.cpu.synchronize = Mock(side_effect=RuntimeError(f"{STICKY}\nSome advice."))
        torch.cpu.synchronize()

    class Trial(tiny.TinyTrial):
        def __init__(self, *arguments):
            use_the_device("admission")
            super().__init__(*arguments)

        def step(self):
            use_the_device(f"step {self.steps}")
            return super().step()

    def baseline(*arguments):
        use_the_device("a job")
        return tiny.always_zero(*arguments)

    recipe = replace(tiny.UNREGISTERED_SWEEP.recipe, build=Trial, baselines=(Baseline("zero", baseline, seeded=False),))
    return replace(tiny.UNREGISTERED_SWEEP, recipe=recipe)


def assert_no_trial_suffered(status, data):
    assert status["state"] == "finished" and len(status["trials"]) == 4
    for trial in status["trials"]:
        assert (trial["error"], trial["score"]) == (None, tiny.error_after(trial, data, "validation"))


@pytest.mark.parametrize("during", ["admission", "step 5", "a job"])
def test_in_process_a_lost_device_stops_the_sweep_which_then_resumes(run_sweep, home, icu_data, tmp_path, during):
    sweep, flags = losing_the_device_once(tmp_path / "lost", during), [*QUICK, "--trials", 4, "--resume-anyway"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cpu, "synchronize", torch.cpu.synchronize)
        output = " ".join(run_sweep(*flags, sweep=sweep, status=1).split())
    assert f"({STICKY}). No trial is blamed" in output
    run_sweep(*flags, sweep=sweep)
    assert_no_trial_suffered(home.status("s"), icu_data)


@pytest.mark.ray
@pytest.mark.parametrize("during", ["step 5", "a job"])
def test_on_ray_a_worker_that_loses_its_device_is_replaced(run_sweep, home, icu_data, tmp_path, during):
    run_sweep(*QUICK, "--trials", 4, "--max-devices", 1, sweep=losing_the_device_once(tmp_path / "lost", during))
    assert (tmp_path / "lost").exists()
    assert_no_trial_suffered(home.status("s"), icu_data)


@pytest.mark.parametrize(("flags", "most"), [([], 10), (["--pack", 4], 14)], ids=["by default", "with --pack"])
def test_trials_of_mixed_sizes_all_train_within_the_memory(run_sweep, home, icu_data, monkeypatch, flags, most):
    sizes, held, recipe = {0.01: 1, 0.02: 6}, [], with_one_pack_for_all(tiny.UNREGISTERED_SWEEP.recipe)

    class Sized(recipe.packing.build):
        def peak_bytes(self):
            return sum(sizes[trial.config.rate] for trial in self._trials.values())

        def train(self, steps):
            held.append((len(self._trials), self.peak_bytes()))
            return super().train(steps)

    monkeypatch.setattr(worker, "memory_for_packs", lambda device: 10)
    space = {"rate": tune.grid_search([0.01, 0.01, 0.02, 0.02]), "step_seconds": tune.uniform(0, 1e-9)}
    recipe = replace(recipe, packing=replace(recipe.packing, build=Sized))
    run_sweep(*QUICK, "--trials", 4, *flags, sweep=replace(tiny.UNREGISTERED_SWEEP, recipe=recipe, space=space))
    assert_no_trial_suffered(home.status("s"), icu_data)
    assert max(count for count, _ in held) >= 3 and most - 2 <= max(taken for _, taken in held) <= most
    assert home.status("s")["hardware"] == ["cpu float32, stacked pack"]
    assert home.runs("s")[home.status("s")["trials"][0]["run_id"]].data.tags["hardware"] == "cpu float32, stacked pack"


@pytest.mark.parametrize(
    ("recipe", "small", "large"),
    [
        (dgpvae.RECIPE, {"batch_size": 4, "decoder_widths": [8]}, {"window": 100, "batch_size": 128}),
        (networks.RECIPE, {}, {"widths": [2**17]}),
    ],
    ids=["DGP-VAE", "a user's module"],
)
def test_a_worker_declines_from_the_first_trial_that_does_not_fit(icu_data, tmp_path, recipe, small, large):
    recipe = replace(recipe, packing=replace(recipe.packing, size=lambda device: 4))

    def admitting(*configs):
        loop = TrainingLoop(recipe, icu_data, recipe.objectives[0].name, open_folder(tmp_path), CPU, memory=6e7)
        return loop.advance([TrialSpec(str(n), config, n, 0, [9], 1) for n, config in enumerate(configs)], [], 1e-9)

    mixed = admitting(small, small, large, small)
    assert (list(mixed.steps), mixed.declined, mixed.capacity, mixed.reports) == (["0", "1"], ["2", "3"], 2, [])
    assert admitting(small).capacity == 4
    assert (alone := admitting(large)).steps == {"0": 1} and alone.capacity == 1


def test_each_report_names_the_paths_that_its_steps_took(icu_data, tmp_path):
    class Compiled(tiny.TinyTrial):
        def step(self):
            if self.steps:
                self.step_path = "compiled"
            return super().step()

    def hardware(recipe, *configs):
        loop = TrainingLoop(recipe, icu_data, recipe.objectives[0].name, open_folder(tmp_path), CPU)
        results = [loop.advance([TrialSpec(str(n), config, n, 0, [2, 3], 1) for n, config in enumerate(configs)], [])]
        while results[-1].steps:
            results.append(loop.advance([], []))
        return [report.hardware.removeprefix("cpu float32, ") for result in results for report in result.reports]

    assert hardware(replace(tiny.RECIPE, build=Compiled), {}) == ["compiled and plain trial", "compiled"]
    assert hardware(networks.RECIPE, {}, {"twist": "branch"}) == ["stacked pack", "plain trial"] * 2
