"""In this process and on Ray, a sweep is the same sweep."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from medsweep.journal.status import read_state, status, sweep_names
from tests import tiny
from tests.formats import small_sweep
from tests.records import wait_for
from tests.test_layout import ROOT

PACKED = replace(small_sweep.sweep, recipe=replace(small_sweep.sweep.recipe, inference=None, figures=None))
ONE_WORKER = {"in process": ["--in-process"], "Ray": ["--max-devices", "1"]}


def outcome(name):
    state = read_state(name)
    trials = [(t.drawn.config, t.drawn.seed, t.state, t.step, t.score) for t in state.trials.values()]
    return trials, status(state)["winner"], status(state)["results"]


@pytest.mark.parametrize(
    ("sweep", "options"),
    [(tiny.UNREGISTERED_SWEEP, {"search": "tpe", "trials": 14}), (PACKED, {"trials": 9, "pack": 4})],
    ids=["plain", "packed"],
)
def test_both_give_the_same_trials_verdicts_and_winner(shared_ray, home, hirid_folder, sweep, options):
    here = sweep.run(data=hirid_folder, name="here", in_process=True, **options)
    sweep.run(data=hirid_folder, name="ray", max_devices=1, no_reuse=True, **options)
    assert set(here.trials["state"]) == {"pruned", "completed"}
    assert outcome("here") == outcome("ray")


@pytest.mark.parametrize(("first", "second"), [("in process", "Ray"), ("Ray", "in process")])
def test_a_sweep_killed_on_one_finishes_on_the_other(shared_ray, command, home, hirid_folder, first, second):
    flags = ["--data", hirid_folder, "--set", "step_seconds=0.04", "--confirm", "1", "--no-reuse"]
    environment = os.environ | {"TEST_UNREGISTERED": "1"}
    script = [sys.executable, ROOT / "tests/tiny.py", *flags, "--name", "s", *ONE_WORKER[first]]
    with subprocess.Popen(script, env=environment, start_new_session=True) as driver:
        try:
            wait_for(lambda: driver.poll() is not None or (sweep_names() and len(read_state("s").trials) >= 3))
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
    assert home.status("s")["state"] == "interrupted"

    for name, backend in (("s", second), ("whole", "in process")):
        finished = command(tiny.UNREGISTERED_SWEEP.main, "tiny.py", *flags, "--name", name, *ONE_WORKER[backend])
        assert finished.status == 0, finished.output
    assert outcome("s") == outcome("whole")
    home.assert_tracked_once("s")


def test_a_modules_constant_that_is_changed_between_sweeps_counts_on_both(shared_ray, home, hirid_folder, monkeypatch):
    options = {"data": hirid_folder, "trials": 1, "confirm": 0, "no_test": True}
    before = tiny.UNREGISTERED_SWEEP.run(in_process=True, **options)
    monkeypatch.setattr(tiny, "BATCH_SIZE", 4)
    here = tiny.UNREGISTERED_SWEEP.run(in_process=True, **options)
    on_ray = tiny.UNREGISTERED_SWEEP.run(name="ray", no_reuse=True, **options)
    assert here.name != before.name
    assert on_ray.trials["error"][0] == here.trials["error"][0] != before.trials["error"][0]
