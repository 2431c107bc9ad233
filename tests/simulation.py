"""Processes whose threads take turns by a seed, on a clock that skips every wait.

Only one thread runs at a time, until it sleeps or waits. So a seed always gives the same interleaving, and a process
can be killed or paused at any such point.
"""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from types import SimpleNamespace

_LONGEST_SECONDS = 3600  # on the simulated clock
_STUCK_SECONDS = 120  # on the real one
_simulated = threading.local()


class Killed(BaseException):
    """Unwinds the threads of a dead process. Each wait raises it again, so that no handler achieves anything."""


@dataclass(eq=False)
class Process:
    name: str
    is_alive: bool = True
    paused_until: float = 0.0
    error: BaseException | None = None  # that ended its main thread
    output: list[str] = field(default_factory=list)


class Simulation:
    def __init__(self, random):
        self.random, self.now, self.threads = random, 0.0, []
        self.ended = []  # the processes, in that order
        self.turn = threading.Semaphore(0)

    def start(self, process, main):
        def run():
            try:
                main()
            except BaseException as error:
                process.error = error
            process.is_alive = False  # and its daemon threads with it
            self.ended.append(process)

        Thread(run, owner=(self, process)).start()

    def run(self):
        """Until every process has ended."""
        hung, errors = [], []
        while self.threads:
            wakes = {thread: thread.wakes_at() for thread in self.threads}
            if (first := min(wakes.values())) > _LONGEST_SECONDS:
                for thread in self.threads:
                    hung.append(f"{thread.process.name}: {thread.name}")
                    thread.process.is_alive = False
                continue
            self.now = max(self.now, first)
            thread = self.random.choice([thread for thread, at in wakes.items() if at <= self.now])
            thread.turn.release()
            assert self.turn.acquire(timeout=_STUCK_SECONDS), f"{thread.name} waits for a lock that is not simulated"
            errors += [thread.error] if thread.error else []
        if errors:
            raise errors[0]
        assert not hung, f"these threads never end: {hung}"

    def install(self, patch, *modules):
        """Replaces the clock everywhere, and the threads and queues of these modules."""
        real_sleep = time.sleep
        patch.setattr(time, "monotonic", lambda: self.now)
        patch.setattr(time, "sleep", lambda seconds: wait(seconds=seconds) if this_process() else real_sleep(seconds))
        parts = SimpleNamespace(Thread=Thread, Lock=Lock, Condition=Condition, Event=Event, SimpleQueue=Queue)
        for module in modules:
            for name in {"threading", "queue"} & vars(module).keys():
                patch.setattr(module, name, parts)


def this_process():
    """None in a thread that is not simulated."""
    return thread.process if (thread := getattr(_simulated, "thread", None)) else None


def wait(until=lambda: False, seconds=None):
    """Lets the other threads run. Returns whether `until` came true in time."""
    thread = _simulated.thread
    thread.until, thread.deadline = until, math.inf if seconds is None else thread.simulation.now + seconds
    thread.simulation.turn.release()
    thread.turn.acquire()
    if not thread.process.is_alive:
        raise Killed
    return until()


class Thread:
    def __init__(self, target, name="main", daemon=True, owner=None):
        self.simulation, self.process = owner or (_simulated.thread.simulation, this_process())
        self._target, self.name, self.turn, self.error = target, name, threading.Semaphore(0), None
        self.until, self.deadline = lambda: True, math.inf

    def start(self):
        self.simulation.threads.append(self)
        threading.Thread(target=self._run, daemon=True).start()

    def join(self, timeout=None):
        wait(lambda: self not in self.simulation.threads, timeout)

    def wakes_at(self):
        return max(self.process.paused_until, 0 if self.until() else self.deadline) if self.process.is_alive else 0

    def _run(self):
        _simulated.thread = self
        self.turn.acquire()
        try:
            self._target()
        except Killed:
            pass
        except BaseException as error:
            self.error = error
        self.simulation.threads.remove(self)
        self.simulation.turn.release()


class Lock:
    _is_held = False

    def __enter__(self):
        wait(lambda: not self._is_held)
        self._is_held = True

    def __exit__(self, *error):
        self._is_held = False


class Condition:
    """It needs no lock, since a thread loses its turn only when it waits."""

    wait_for = staticmethod(wait)

    def __enter__(self):
        wait(seconds=0)

    def __exit__(self, *error):
        pass

    def notify_all(self):
        pass


class Event:
    _is_set = False

    def set(self):
        self._is_set = True

    def wait(self, timeout=None):
        return wait(lambda: self._is_set, timeout)


class Queue(deque):
    put = deque.append

    def get(self):
        wait(lambda: self)
        return self.popleft()

    def empty(self):
        return not self
