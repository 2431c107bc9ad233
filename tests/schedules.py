"""Seeded schedules of faults, which strike a driver's calls to its storage, its worker and MLflow."""

import errno
import random
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass

import pytest
from mlflow import MlflowClient

from medsweep import console, settings
from medsweep.driver import reuse, run
from medsweep.errors import Replaced, SweepError, WorkerDied
from medsweep.journal import lease, writer
from medsweep.storage.disk import DiskFolder
from medsweep.tracking import catch_up, copier, sync, tracker
from medsweep.workers.in_process import InProcessHandle
from medsweep_datasets import InputError
from tests.simulation import Killed, Process, Simulation, this_process, wait

NAME = "s"
STAGES = ("check", "search", "confirm", "test", "register", "finish")
# Where each kind of fault can strike.
SEAMS = {
    "crash": ("read", "write", "worker", "query", "update"),
    "second driver": ("read", "write", "worker", "query", "update"),
    "failed write": ("write",),
    "repeated write": ("write",),
    "lost worker": ("worker",),
    "tracker outage": ("query", "update"),
    "repeated request": ("update",),
}
CELLS = [(kind, stage) for kind in SEAMS for stage in STAGES]
_DEALT = 6  # so that every seven seeds in a row aim at each kind in each stage
_MOST_LOST_WORKERS = 2  # a third may fail a trial, as it should
_MOST_COMMANDS, _SECONDS_TO_RETYPE = 20, 5
_SECONDS = {"read": 0.01, "write": 0.05, "worker": 0.5, "query": 0.1, "update": 0.3}  # the mean of each call


@dataclass
class Fault:
    kind: str
    stage: str
    calls_before: int  # at its seams, in its stage


def faults_of(seed, calls):
    """Some dealt from a shuffled deck of CELLS, and some more in their stages. `calls` are an unbroken run's."""
    shuffle, hand = divmod(seed, len(CELLS) // _DEALT)
    deck, draw = random.Random(f"deck {shuffle}").sample(CELLS, len(CELLS)), random.Random(seed)
    cells = deck[hand * _DEALT :][:_DEALT]
    cells += [(draw.choice([*SEAMS]), draw.choice(cells)[1]) for _ in range(draw.randrange(3))]
    return [Fault(kind, stage, draw.randrange(max(1, calls[kind, stage]))) for kind, stage in cells]


class Schedule:
    """One sweep, with a user who runs the same command until it succeeds, and `medsweep sync` when told to."""

    def __init__(self, plan, folder, faults, seed):
        self._plan, self._folder, self._faults = plan, folder, faults
        self._random = random.Random(f"timing {seed}")
        self._simulation = Simulation(self._random)
        self._processes, self._journals, self._rivals, self._without_lease = [], {}, set(), set()
        self._in_charge = None  # the last to write to the journal
        self._down_until = Counter()  # by seam
        self.calls, self.fired, self.log = Counter(), Counter(), []
        self.fired_with_paused_trials = set()

    def run(self):
        with pytest.MonkeyPatch.context() as patch:
            self._simulation.install(patch, writer, sync)
            self._open_seams(patch)
            command = self._drive
            while command:
                assert len(self._processes) < _MOST_COMMANDS, "the sweep does not finish"
                self._in_charge = self._start(command)
                self._simulation.run()
                command = self._next_command()
                self._simulation.now += _SECONDS_TO_RETYPE
        return self

    def _drive(self):
        run.carry_out(self._plan)

    def _sync(self):
        catch_up.sync(NAME)

    def _start(self, command):
        self._processes.append(process := Process(f"{command.__name__.strip('_')} {len(self._processes)}"))
        self._note(f"{process.name} starts")
        self._simulation.start(process, command)
        return process

    def _next_command(self):
        for process in self._simulation.ended:
            if process.error and not self._is_explained(process):
                raise AssertionError(f"no fault explains why {process.name} stopped") from process.error
        last = self._simulation.ended[-1]
        if self._in_charge.error or (last.error and not isinstance(last.error, Replaced)):
            return self._drive
        told = "\n".join(self._in_charge.output + last.output)
        return self._sync if "medsweep sync" in told or "The report could not be written" in told else None

    def _is_explained(self, process):
        if isinstance(process.error, Replaced):
            return process in self._rivals
        if isinstance(process.error, SweepError | InputError):
            return "[planted]" in str(process.error) or "MLflow is still behind" in str(process.error)
        return isinstance(process.error, Killed)

    def _note(self, text):
        self.log.append(f"{self._simulation.now:7.2f} s  {text}")

    def _stage(self, process):
        if process not in self._journals or not (state := self._journals[process].state).trials:
            return "check"
        if not state.latest.chosen:
            return "confirm" if state.confirmations else "search"
        if "test" not in state.latest.results:
            return "test"
        return "finish" if state.latest.registered else "register"

    def _call(self, seam, what, action):
        """Every call that leaves a driver comes through here."""
        if not (process := this_process()):
            return action()
        wait(seconds=self._random.expovariate(1 / _SECONDS[seam]))
        stage, kind = self._stage(process), None
        self.calls.update((kind, stage) for kind, seams in SEAMS.items() if seam in seams)
        for fault in self._faults:
            is_due = (
                seam in SEAMS[fault.kind]
                and stage == fault.stage
                and self.calls[fault.kind, stage] > fault.calls_before
            )
            if is_due and (fault.kind != "lost worker" or self.count("lost worker") < _MOST_LOST_WORKERS):
                self._faults.remove(fault)
                kind = fault.kind
                self.fired[kind, stage] += 1
                self._note(f"{kind} in {process.name}, in the stage {stage}, at {what}")
                journal = self._journals.get(process)
                if journal and any(trial.state == "paused" for trial in journal.state.trials.values()):
                    self.fired_with_paused_trials.add(kind)
                break
        return self._strike(kind, process, seam, action)

    def count(self, kind):
        return sum(self.fired[kind, stage] for stage in STAGES)

    def _strike(self, kind, process, seam, action):
        draw, now = self._random, self._simulation.now
        match kind:
            case "crash":
                process.is_alive = False
                wait()
            case "second driver":  # beside this one, or while it is paused for longer than its lease
                self._without_lease.add(second := self._start(self._drive))
                self._rivals |= {process, second}
                process.paused_until = now + draw.choice([0, draw.uniform(15, 30), 300])
                self._note(f"{process.name} goes on at {process.paused_until:.2f} s")
                wait(seconds=0)
            case "failed write" if draw.random() < 0.3:
                raise OSError(errno.EIO, "[planted]")
            case "failed write":
                self._down_until["write"] = now + draw.uniform(1, 10)
            case "repeated write":  # it lands, and its reply is lost
                action()
                raise OSError(errno.ESTALE, "[planted]")
            case "lost worker":
                if draw.random() < 0.5:  # with its checkpoints written, and nothing reported
                    action()
                raise WorkerDied("[planted]")
            case "tracker outage":
                if draw.random() < 0.5:
                    action()
                self._down_until["query"] = self._down_until["update"] = now + draw.choice([1, 10, 60])
            case "repeated request":  # as MLflow's client does when a reply is lost
                action()
        if self._simulation.now < self._down_until[seam]:
            raise OSError(errno.ENOSPC, "[planted]") if seam == "write" else ConnectionError("[planted]")
        return action()

    def _open_seams(self, patch):
        home = str(self._folder)

        def through(seam, function):
            def call(*arguments, **keywords):
                path = next((one for one in arguments if isinstance(one, str) and one.startswith(home)), "")
                what = f"{function.__name__} {path.removeprefix(home)}"
                return self._call(seam, what, lambda: function(*arguments, **keywords))

            return call

        class Client:
            def __getattr__(self, name):
                is_query = name.startswith(("get_", "search_", "list_"))
                return through("query" if is_query else "update", getattr(client, name))

            def create_experiment(self, name, location, tags):
                """A server would choose the location."""
                return through("update", client.create_experiment)(name, artifacts, tags)

        def store(sweep, number, facts):
            write_segment(sweep, number, facts)
            self._in_charge = this_process()

        def open_journal(journal, *arguments):
            open_real_journal(journal, *arguments)
            self._journals[this_process()] = journal

        def lease_of(sweep):
            process = this_process()
            return lease.FileLease(self._folder / process.name) if process in self._without_lease else real_lease(sweep)

        def open_tracker(opened, *arguments):
            open_real_tracker(opened, *arguments)
            opened.database = opened.database if self._plan.scheduler == "stopping" else None  # a file, or a server

        client, artifacts = MlflowClient(settings.tracking_uri()), settings.own_artifacts().as_uri()
        write_segment, open_real_journal, real_lease = writer.write_segment, writer.Journal.__init__, lease.lease_of
        open_real_tracker = tracker.Tracker.__init__
        for name in ("_names", "_sizes", "_exists", "_write", "_create", "_delete"):
            seam = "write" if name in ("_write", "_create", "_delete") else "read"
            patch.setattr(DiskFolder, name, through(seam, getattr(DiskFolder, name)))
        patch.setattr(InProcessHandle, "result", through("worker", InProcessHandle.result))
        patch.setattr(tracker, "open_client", Client)
        patch.setattr(settings, "has_server", lambda: True)
        patch.setattr(copier, "insert_runs", through("update", copier.insert_runs))
        patch.setattr(tracker.Tracker, "__init__", open_tracker)
        for cached in (tracker.Tracker.experiment_id, reuse.StoredTrials._trials):
            patch.setattr(cached, "lock", nullcontext(), raising=False)  # in Python 3.11, all instances share it
        patch.setattr(writer, "write_segment", store)
        patch.setattr(writer.Journal, "__init__", open_journal)
        patch.setattr(lease, "lease_of", lease_of)
        patch.setattr(console.console, "print", lambda text, **style: this_process().output.append(str(text)))
