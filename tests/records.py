"""What sweeps left in a MEDSWEEP_HOME, as a user would look it up."""

import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from mlflow import MlflowClient

from medsweep.journal.status import read_state, status, sweep_names


@dataclass
class Home:
    path: Path
    settings: dict = field(default_factory=dict)  # the variables that put its parts elsewhere

    @property
    def environment(self):
        tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        own = {"MEDSWEEP_HOME": str(self.path), "DVC_SITE_CACHE_DIR": str(self.path / "dvc"), "PATH": tools}
        return os.environ | own | self.settings

    @property
    def tracking_uri(self):
        return self.environment.get("MLFLOW_TRACKING_URI", f"sqlite:///{self.path}/mlflow.db")

    @property
    def client(self):
        return MlflowClient(self.tracking_uri)

    def run(self, *command, cwd=None):
        finished = subprocess.run(command, cwd=cwd, env=self.environment, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    def sweep_folder(self, name):
        return self.path / "storage/sweeps" / name

    def status(self, name):
        if not self.settings and os.environ["MEDSWEEP_HOME"] == str(self.path):  # spares a process
            return json.loads(json.dumps(status(read_state(name)))) if name in sweep_names() else None
        command = [sys.executable, "-m", "medsweep", "status", name, "--json"]
        finished = subprocess.run(command, env=self.environment, capture_output=True)
        return json.loads(finished.stdout) if finished.returncode == 0 else None

    def runs(self, name):
        experiments = [experiment.experiment_id for experiment in self.client.search_experiments()]
        return {run.info.run_id: run for run in self.client.search_runs(experiments, f"tags.sweep = '{name}'")}

    def history(self, run_id, key):
        return sorted((metric.step, metric.value) for metric in self.client.get_metric_history(run_id, key))

    def assert_tracked_once(self, name):
        status, runs = self.status(name), self.runs(name)
        trials = status["trials"] + status["confirmations"]
        assert sorted(runs) == sorted([status["parent_run_id"], *(trial["run_id"] for trial in trials)])
        assert len({run.info.run_name for run in runs.values()}) == len(runs)
        assert "RUNNING" not in {run.info.status for run in runs.values()}
        for trial in trials:
            run = runs[trial["run_id"]]
            assert run.data.tags["state"] == trial["state"]
            assert run.data.tags["mlflow.parentRunId"] == status["parent_run_id"]
            for key in run.data.metrics:
                steps = [step for step, _ in self.history(trial["run_id"], key)]
                assert len(set(steps)) == len(steps)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return found


def unroutable_packets():
    """Attempts to leave the machine, where that can be told: on Linux, with no network but loopback."""
    if sys.platform != "linux" or [name for _, name in socket.if_nameindex()] != ["lo"]:
        return None
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return values[names.index("OutNoRoutes")]


def assert_none_sent(before, after):
    if before is None:
        pytest.skip("packets can be counted only with no network but loopback, as under `unshare --net`")
    assert after == before
