"""The tiny sweep in a process of its own, and what must hold once it is over."""

import subprocess
import sys
from contextlib import contextmanager
from itertools import pairwise

from tests.records import wait_for
from tests.test_layout import ROOT


class Driver:
    def __init__(self, home, environment, data, name, flags, as_job, log_as):
        self.home, self.name, self.step_log = home, name, home.path / f"{log_as or name}.steps"
        home.path.mkdir(exist_ok=True)
        self._log = home.path / f"{name}-{id(self)}.log"
        command = [sys.executable, ROOT / "tests/tiny.py", "--data", data, "--name", name, *map(str, flags)]
        command = ["ray", "job", "submit", "--"] * as_job + command
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, f"--set=step_log={self.step_log}"], env=environment, stdout=log, stderr=log
            )

    @property
    def output(self):
        return self._log.read_text()

    @property
    def steps(self):
        """Each step so far, as (seed, step, node)."""
        return (
            [tuple(line.split()) for line in self.step_log.read_text().splitlines()] if self.step_log.exists() else []
        )

    def wait_until(self, condition):
        def holds():
            is_running = self.process.poll() is None
            found = condition()
            assert found or is_running, self.output
            return found

        return wait_for(holds)

    def train_on(self, steps):
        goal = len(self.steps) + steps
        self.wait_until(lambda: len(self.steps) >= goal)

    def finish(self, status=0):
        assert self.process.wait(timeout=300) == status, self.output
        return self.output

    def assert_nothing_lost(self, trials, repeats=None):
        """With `repeats`, a trial may go back to the last checkpoint that it made so many steps before a fault."""
        status = self.home.status(self.name)
        assert (status["state"], len(status["trials"])) == ("finished", trials)
        assert {trial["state"] for trial in status["trials"] + status["confirmations"]} <= {"pruned", "completed"}
        self.home.assert_tracked_once(self.name)
        (version,) = self.home.client.search_model_versions(f"tags.sweep = '{self.name}'")
        assert status["winner"]["model_uri"] == f"models:/{version.name}/{version.version}"
        steps, checkpoints = self.steps, [0, *status["rungs"]]
        for trial in status["trials"]:
            assert [step for step, _ in self.home.history(trial["run_id"], "loss")] == list(range(1, trial["step"] + 1))
            done = [int(step) for seed, step, _ in steps if seed == str(trial["seed"])]
            assert set(done) >= set(range(1, trial["step"] + 1))
            for last, following in pairwise(done):
                if following != last + 1:
                    assert repeats is not None, done
                    assert following > max(step for step in checkpoints if step < max(1, last - repeats)), done


@contextmanager
def drivers(data):
    """Gives a function that starts one. Any that is left is killed."""
    started = []

    def start(home, environment, name, *flags, as_job=False, log_as=None):
        started.append(Driver(home, environment, data, name, flags, as_job, log_as))
        return started[-1]

    try:
        yield start
    finally:
        for driver in started:
            driver.process.kill()
            driver.process.wait()
