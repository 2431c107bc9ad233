"""Trials that hang, and `--time-limit` whatever a trial does."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from ray import tune

from medsweep import Budget, activity
from medsweep.driver import deadline, pace, pool, watchdog
from medsweep.errors import WorkerDied
from medsweep.journal import retention
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.workers import stalls
from medsweep.workers.devices import Placement
from medsweep.workers.in_process import InProcessBackend
from medsweep.workers.manager import WorkerSlot
from medsweep.workers.ray import processes
from medsweep.workers.stalls import StallLimit
from medsweep.workers.worker import Worker
from tests import tiny
from tests.platform.workers.test_failures import with_one_pack_for_all
from tests.test_layout import ROOT

QUICK = ["--name", "s", "--no-test"]


def sweep_of(faults, recipe=tiny.UNREGISTERED_SWEEP.recipe):
    space = {"fault": tune.grid_search(faults), "rate": tune.loguniform(1e-4, 0.1)}
    budget = Budget(trials=len(faults), steps=9, first_rung=3, finalists=1, seeds=1)
    return replace(tiny.SWEEP, recipe=recipe, space=space, presets={"full": budget})


def states(home):
    return [trial["state"] for trial in home.status("s")["trials"]]


def test_the_limit_follows_the_sweeps_pace_and_is_long_for_what_has_never_ended():
    limit = StallLimit(None, None)
    assert limit.of("step", []) == 1800
    limit.learn({"step": 0.5})
    assert (limit.of("step", ["step"]), limit.of("score", ["step"]), limit.of("step", [])) == (120, 1800, 1800)
    limit.learn({"score": 300, "step": 0.1})
    assert limit.of("step", ["step"]) == limit.of("start", []) == 3000
    assert (StallLimit(7, None).of("start", []), StallLimit(None, 120).shortest) == (7, 15)


@pytest.mark.parametrize(
    ("done", "is_compiling", "suspended", "ended_at"),
    [(["step"], False, 0, 120), ([], False, 0, 1800), (["step"], True, 0, 1800), (["step"], False, 9000, 9120)],
    ids=["hung", "a new worker", "in a compiler", "suspended"],
)
def test_when_a_step_that_never_ends_is_ended(monkeypatch, done, is_compiling, suspended, ended_at):
    now, step = 0, activity.Activity("step", ["t"], 0, 0)
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: now, process_time=lambda: 0))
    handle = Mock(activity=lambda: (step, now, dict.fromkeys(done, 1)), is_compiling=lambda: is_compiling)
    slot, dog = WorkerSlot(None, handle, None, called_at=0), watchdog.Watchdog(limit := StallLimit(None, None))
    dog.learn({"step": 1})
    for now in range(suspended, 20_000):  # noqa: B007 (the clock reads it)
        if dog.end_if_stalled(slot):
            break
    assert (now, handle.kill.call_count) == (ended_at, 1)
    dog.learn({"score": suspended + 2})  # another worker's, which went on afterwards
    assert limit.shortest == 120


@pytest.mark.slow
def test_a_process_in_torch_compile_is_seen_to_compile(tmp_path):
    with subprocess.Popen([sys.executable, "-c", COMPILING, tmp_path], stdin=PIPE, stdout=PIPE) as process:
        handle, seen = processes.Inspected(), []
        handle._on_each = lambda look: [look(processes.Process("", process.pid, tmp_path))]
        while process.stdout.readline():
            seen.append(handle.is_compiling())
            os.write(process.stdin.fileno(), b"\n")
    assert seen == [True, False]


COMPILING = """
import faulthandler, signal, sys, torch
faulthandler.register(signal.SIGUSR2, open(f"{sys.argv[1]}/stacks", "a"))
def wait():
    print(flush=True)
    input()
torch.compile(lambda x: x + 1, backend=lambda graph, inputs: wait() or graph)(torch.ones(1))
wait()
"""


def test_a_worker_that_never_starts_is_replaced(run_sweep, home, monkeypatch):
    calls, wait = [], InProcessBackend.wait

    def never_the_first(backend, waiting, seconds):
        calls.extend(waiting)
        return wait(backend, [call for call in waiting if call is not calls[0]], seconds)

    monkeypatch.setattr(InProcessBackend, "wait", never_the_first)
    monkeypatch.setattr(pool, "_START_SECONDS", 1)
    assert "asks for another" in run_sweep(*QUICK, "--confirm=0", sweep=sweep_of(["none"]))
    assert states(home) == ["completed"]


@pytest.mark.parametrize("has_a_good_one", [True, False])
def test_a_device_on_which_no_worker_starts_stops_only_a_sweep_that_has_no_other(
    run_sweep, home, monkeypatch, has_a_good_one
):
    starts, start = count(), Worker.start

    def start_at_most_one(worker):
        if next(starts) >= has_a_good_one:
            raise WorkerDied("its GPU is busy")
        return start(worker)

    monkeypatch.setattr(Worker, "start", start_at_most_one)
    monkeypatch.setattr(InProcessBackend, "placements", lambda backend: ([Placement(1)] * 2, []))
    said = run_sweep(*QUICK, "--pack=1", sweep=sweep_of(["none"] * 12), status=int(not has_a_good_one))
    assert ("goes on with the others" if has_a_good_one else "Workers cannot start") + ": its GPU is busy" in said
    assert "failed" not in states(home)


def test_a_wait_for_a_server_is_no_stall_and_no_part_of_the_pace(monkeypatch):
    monkeypatch.setattr(activity, "record", record := type(activity.record)())
    monkeypatch.setattr(activity, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    with activity.doing("start", ["t"]):
        clock.monotonic = lambda: 2
        with activity.off_the_clock():
            clock.monotonic = lambda: 1000
            assert record.current is None
        assert record.current.trials == ["t"]
    assert record.longest == {"start": 2}


@pytest.mark.ray
def test_a_trial_that_holds_the_gil_is_named_with_its_stack_and_its_pack_goes_on(run_sweep, home, icu_data):
    sweep = sweep_of(["none", "spin"], with_one_pack_for_all(tiny.UNREGISTERED_SWEEP.recipe))
    said = run_sweep(*QUICK, "--confirm=0", "--stall-limit=4s", "--max-devices=1", sweep=sweep)
    assert "t0000, t0001 made no progress" in said and "\nt0001 made no progress" in said
    good, stalled = home.status("s")["trials"]
    assert (good["state"], stalled["state"]) == ("completed", "failed")
    assert good["score"] == tiny.error_after(good, icu_data, "validation")
    line = 1 + [text.strip() for text in Path(tiny.__file__).read_text().splitlines()].index("sum(range(10**11))")
    assert home.runs("s")[stalled["run_id"]].data.tags["error"].endswith(f'tiny.py", line {line}, in step\nStall')


@pytest.mark.ray
@pytest.mark.drill
def test_by_default_a_group_that_hangs_gives_its_devices_back(run_sweep, home, monkeypatch):
    monkeypatch.setattr(stalls, "LEAST_SECONDS", 3)
    monkeypatch.setattr(stalls, "TIMES_THE_LONGEST", 1)
    run_sweep(*QUICK, "--confirm=0", "--workers=2", sweep=sweep_of(["hang", "none"]))
    assert states(home) == ["failed", "completed"] and "in step\nStall" in home.status("s")["trials"][0]["error"]


@pytest.mark.ray
@pytest.mark.drill
def test_a_frozen_worker_is_replaced_and_its_trial_is_not_blamed(run_sweep, home, tmp_path):
    def frozen_once(*arguments):
        if not (tmp_path / "frozen").exists():
            (tmp_path / "frozen").touch()
            os.kill(os.getpid(), signal.SIGSTOP)
        return tiny.TinyTrial(*arguments)

    sweep = sweep_of(["none"], replace(tiny.UNREGISTERED_SWEEP.recipe, build=frozen_once))
    run_sweep(*QUICK, "--confirm=0", "--stall-limit=4s", sweep=sweep)
    assert states(home) == ["completed"] and (tmp_path / "frozen").exists()


def test_in_this_process_a_stall_is_only_reported(run_sweep, home):
    def slow_to_start(*arguments):
        time.sleep(0.6)
        return tiny.TinyTrial(*arguments)

    sweep = sweep_of(["none"], replace(tiny.UNREGISTERED_SWEEP.recipe, build=slow_to_start))
    said = run_sweep(*QUICK, "--confirm=0", "--stall-limit=0.2s", sweep=sweep)
    assert "t0000 made no progress" in said and "in slow_to_start\n" in said and states(home) == ["completed"]


@pytest.mark.parametrize("where", ["in process", pytest.param("on Ray", marks=[pytest.mark.ray, pytest.mark.drill])])
def test_a_hung_search_is_cut_in_time_to_confirm(run_sweep, home, monkeypatch, where):
    end = []
    soon = property(lambda _: end[0] if end else end.append(time.monotonic() + 2) or end[0])
    monkeypatch.setattr(deadline.Deadline, "end_of_the_search", soon)
    flags = [*QUICK, "--time-limit=2h", "--max-devices=1"]
    assert "ended the search early" in run_sweep(*flags, sweep=sweep_of(["none", "hang", "none"]))
    status = home.status("s")
    assert states(home) == ["pruned", "failed"] and "before its first rung" in status["trials"][1]["error"]
    assert (status["state"], status["winner"]["config"]["fault"]) == ("finished", "none")
    home.assert_tracked_once("s")


def test_at_the_limit_a_sweep_stops_wherever_it_is_and_the_same_command_goes_on(run_sweep, home, monkeypatch, tmp_path):
    def hanging_at_first(*arguments):
        time.sleep(0 if (tmp_path / "fixed").exists() else 600)
        return tiny.TinyTrial(*arguments)

    sweep = sweep_of(["none"], replace(tiny.UNREGISTERED_SWEEP.recipe, build=hanging_at_first))
    monkeypatch.setattr(deadline, "_EXIT_SECONDS", 59)
    assert "--time-limit ran out" in run_sweep(*QUICK, "--time-limit=61s", sweep=sweep, status=1)
    assert home.status("s")["state"] == "interrupted"
    (tmp_path / "fixed").touch()
    run_sweep(*QUICK, sweep=sweep)
    assert states(home) == ["completed"]


def test_a_dry_run_gives_up_on_a_step_that_takes_too_long(run_sweep):
    said = run_sweep("--dry-run", "--set=step_seconds=600", "--stall-limit=0.1s", status=1)
    assert "The first step takes over 0.1 s here. If all do, one whole trial takes over 0:00:03" in said


ONE_LONG_OPERATION = """
import hashlib, os, threading
from medsweep import signals
signals._GRACE_SECONDS = 0.5
signals.stop_on_signals()
threading.Timer(0.2, os.kill, [os.getpid(), 15]).start()
hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
"""


def test_sigterm_ends_a_command_within_one_long_operation():
    finished = subprocess.run([sys.executable, "-c", ONE_LONG_OPERATION], capture_output=True, text=True, timeout=120)
    assert finished.returncode == 1 and "cannot be interrupted" in finished.stderr


def test_the_pace_follows_a_machine_that_becomes_busy(monkeypatch):
    monkeypatch.setattr(pace, "time", clock := SimpleNamespace())
    measured = pace.Pace()
    for second in range(1, 1601):
        clock.monotonic = lambda second=second: second
        measured.record(90 if second <= 1000 else 30, 1)
    assert measured.recent == 30


def test_a_quiet_minute_does_not_end_the_search(monkeypatch, icu_data):
    now, plan = 1, make_plan(tiny.SWEEP, Options(data=icu_data, steps=9000, time_limit="2h"))
    for module in (pace, deadline):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now))
    limit = deadline.Deadline(plan, pace.Pace(), now)
    for now in [*range(1, 400), 520]:  # noqa: B007 (the clock reads it)
        limit.pace.record(100, 1)
    assert limit.has_room_for(9000) and not limit.has_room_for(900_000) and limit.end_of_the_search > 3600


def test_only_the_best_completed_trials_keep_their_weights(run_sweep, home, monkeypatch):
    monkeypatch.setattr(retention, "SPARE_COMPLETED", 2)
    sweep = replace(tiny.UNREGISTERED_SWEEP, presets={"full": Budget(trials=10, steps=3, first_rung=3, finalists=1)})
    said = run_sweep("--name=s", "--confirm=0", sweep=sweep)
    best = sorted(home.status("s")["trials"], key=lambda trial: trial["score"])[:3]
    assert {path.name for path in home.sweep_folder("s").glob("checkpoints/*")} == {trial["id"] for trial in best}
    assert states(home) == ["completed"] * 10 and "train again" not in said


@pytest.mark.slow
def test_a_sweep_goes_on_when_its_output_is_closed(home, hirid_folder):
    command = [sys.executable, ROOT / "tests/tiny.py", "--data", hirid_folder, "--in-process", "--trials=2", *QUICK]
    command.append("--set=fault=print")
    with subprocess.Popen(command, env=home.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as driver:
        assert driver.stdout.readline()
        driver.stdout.close()
    assert (driver.returncode, home.status("s")["state"]) == (0, "finished") and "failed" not in states(home)
