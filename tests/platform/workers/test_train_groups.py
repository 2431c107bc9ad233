"""Trials under Ray Train, with two real ranks."""

import os
from dataclasses import replace
from functools import partial

import pytest
import ray
import torch
from ray import tune
from torch import distributed

from medsweep import Budget, Sweep
from medsweep.storage.checkpoints import latest_checkpoint
from medsweep.storage.layout import open_folder
from medsweep_models import Replicas, dgpvae, sdtnet
from tests import tiny
from tests.records import wait_for

pytestmark = [pytest.mark.ray, pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")]
ONLY_SEARCH = ["--confirm", 0, "--no-test", "--device", "cpu"]


class Watched:
    """Adds a loss term: how far the ranks' whole states are apart. Rank 1 can die once, in its third step."""

    def __init__(self, build, death_note, *arguments):
        self._trial, self._replicas, self._death_note = build(*arguments), Replicas.current(), death_note
        self.score, self.state, self.load = self._trial.score, self._trial.state, self._trial.load

    def step(self):
        terms, state = self._trial.step(), self._trial.state()
        if self._death_note and self._replicas.rank == 1 and state["steps"] == 3 and not self._death_note.exists():
            self._death_note.touch()
            os._exit(1)
        ours = torch.cat([tensor.double().nan_to_num().flatten() for tensor in state.values()])
        everyones = [torch.empty_like(ours) for _ in range(self._replicas.count)]
        distributed.all_gather(everyones, ours)
        return {**terms, "apart": (everyones[0] != everyones[-1]).sum(), "ranks": len(everyones)}


def watched_sweep(recipe, space, budget, death_note=None):
    # By value, because a worker cannot import a test's module.
    watched = type("Watched", (), {name: vars(Watched)[name] for name in ("__init__", "step")})
    recipe = replace(
        recipe, build=partial(watched, recipe.build, death_note), inference=None, baselines=(), figures=None
    )
    return Sweep(recipe, "unused", space, {"full": budget})


def assert_nothing_is_left():
    def actors():
        alive = (actor for actor in ray._private.state.actors().values() if actor["State"] != "DEAD")
        # Ray Train keeps that one for the whole cluster. It holds no resources.
        return {actor["ActorClassName"] for actor in alive} - {"_AutoscalingCoordinatorActor"}

    wait_for(lambda: not actors(), seconds=30)
    assert {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"}


def curves(home, name, term):
    return [home.history(trial["run_id"], term) for trial in home.status(name)["trials"]]


def test_ten_dgpvae_trials_on_two_workers_match_one_worker_and_leave_nothing(run_sweep, home, icu_data):
    space = {"beta": tune.loguniform(0.1, 2), "conv_channels": 16, "decoder_widths": (32,), "batch_size": 16}
    space |= {"sees_mask": True, "sees_static": True, "outcome_weight": 30}
    run_sweep("--name", "s", "--workers", 2, *ONLY_SEARCH, sweep=watched_sweep(dgpvae.RECIPE, space, Budget(10, 24, 8)))
    assert_nothing_is_left()
    trials = home.status("s")["trials"]
    assert (len(trials), {trial["state"] for trial in trials}) == (10, {"pruned", "completed"})
    assert {value for curve in curves(home, "s", "ranks") for _, value in curve} == {2}
    assert {value for curve in curves(home, "s", "apart") for _, value in curve} == {0}

    for trial, curve in zip(trials, curves(home, "s", "loss"), strict=True):
        alone = dgpvae.RECIPE.build(dgpvae.Config(**trial["config"]), icu_data, trial["seed"], torch.device("cpu"))
        expected = [alone.step()["loss"].item() for _ in range(trial["step"])]
        assert [loss for _, loss in curve] == pytest.approx(expected, rel=1e-4)


NEVER_APART = [[(step, 0) for step in (1, 2, 3, 4)]]


@pytest.fixture
def train_sdtnet(run_sweep, home, acdc_folder):
    """Gives how far the two ranks were apart at each step."""

    def train(name, death_note=None):
        space = {"base_width": 2, "transformer_width": 2, "batch_size": 4, "peak_rate": 1e-3}
        space |= {"warmup_cycles": 1.0, "teacher_cycles": 1.0, "patch_share": 0.5}  # parts of the model start idle
        sweep = watched_sweep(sdtnet.RECIPE, space, Budget(1, 4, 2), death_note)
        run_sweep("--name", name, "--workers", 2, *ONLY_SEARCH, sweep=sweep, data=acdc_folder)
        return curves(home, name, "apart")

    return train


def test_sdtnet_keeps_its_ranks_equal(train_sdtnet):
    assert train_sdtnet("s") == NEVER_APART


@pytest.mark.drill
def test_a_dead_rank_changes_nothing(train_sdtnet, home, tmp_path):
    assert train_sdtnet("unbroken") == train_sdtnet("broken", tmp_path / "died") == NEVER_APART
    assert (tmp_path / "died").exists()
    assert_nothing_is_left()
    broken, unbroken = (
        latest_checkpoint(open_folder(home.sweep_folder(n)), "t0000", 4)[1] for n in ("broken", "unbroken")
    )
    assert {name.split(".")[0] for name in broken} >= {"model", "discriminator", "average"}
    torch.testing.assert_close(broken, unbroken, rtol=0, atol=0)


def test_a_trial_that_raises_on_every_rank_fails_alone(run_sweep, home):
    sweep = replace(tiny.UNREGISTERED_SWEEP, space={"fault": tune.grid_search(["raise", "none"])})
    output = run_sweep("--name", "s", "--workers", 2, "--trials", 2, *ONLY_SEARCH, sweep=sweep)
    assert "its devices all do the same work" in output
    failed, valid = home.status("s")["trials"]
    assert (failed["state"], valid["state"]) == ("failed", "completed")
    assert failed["error"].endswith("RuntimeError: planted fault\n")


def test_more_workers_than_the_cluster_has_are_refused_with_the_numbers(run_sweep):
    cpus = int(ray.cluster_resources()["CPU"])
    output = run_sweep("--workers", cpus + 1, "--device", "cpu", status=2)
    assert f"Each trial needs {cpus + 1} × CPU, and the Ray cluster has {cpus}." in output
