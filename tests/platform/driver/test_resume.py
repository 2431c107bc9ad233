"""A driver in a process of its own, with its own Ray, stopped from outside."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from medsweep.journal.status import read_state
from tests.records import assert_none_sent, unroutable_packets, wait_for
from tests.test_layout import ROOT

pytestmark = pytest.mark.ray
ENDED = ("pruned", "completed")


def test_ctrl_c_then_sigkill_then_the_same_command(home, hirid_folder, subtests):
    script = [sys.executable, ROOT / "tests/tiny.py", "--data", hirid_folder, "--name", "s"]
    command = [*script, "--trials", "30", "--confirm", "1", "--set", "step_seconds=0.15"]
    packets = unroutable_packets()

    def trials_that_are(*states):
        return [trial for trial in (home.status("s") or {"trials": []})["trials"] if trial["state"] in states]

    def start_and_wait_for(condition):
        driver = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
        )

        def far_enough():
            assert driver.poll() is None, driver.stdout.read()
            return condition()

        wait_for(far_enough)
        assert home.status("s")["state"] == "running"
        return driver, psutil.Process(driver.pid).children(recursive=True)

    def assert_all_end(processes):
        def is_over(process):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE

        wait_for(lambda: all(map(is_over, processes)), seconds=120)

    driver, ray_processes = start_and_wait_for(lambda: trials_that_are(*ENDED))
    os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
    output, _ = driver.communicate(timeout=60)
    assert "To resume from the last checkpoints, run:" in output
    assert "Traceback" not in output
    assert home.status("s")["state"] == "interrupted"
    assert_all_end(ray_processes)

    ended, paused = trials_that_are(*ENDED), trials_that_are("paused")
    assert ended and paused
    driver, ray_processes = start_and_wait_for(
        lambda: len(trials_that_are(*ENDED, "paused")) >= len(ended + paused) + 2
    )
    driver.kill()
    driver.wait()
    assert home.status("s")["state"] == "interrupted"
    driver.stdout.close()

    subprocess.run(command, check=True)
    status = home.status("s")
    assert (status["state"], len(status["trials"])) == ("finished", 30)
    assert {trial["id"]: trial["score"] for trial in ended}.items() <= {
        trial["id"]: trial["score"] for trial in status["trials"]
    }.items()
    for trial in paused:  # it may have been promoted since
        reports = read_state("s").trials[trial["id"]].reports
        assert [report.metrics["error"] for report in reports if report.step == trial["step"]] == [trial["score"]]
    home.assert_tracked_once("s")
    for trial in status["trials"]:
        assert [step for step, _ in home.history(trial["run_id"], "loss")] == list(range(1, trial["step"] + 1))
    assert len(home.client.search_model_versions()) == 1
    assert_all_end(ray_processes)  # Ray's two agents take a minute to notice
    with subtests.test("nothing tried to leave the machine"):
        assert_none_sent(packets, unroutable_packets())
