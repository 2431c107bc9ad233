"""Ctrl-C, SIGTERM and a time limit end a command even in the middle of one long operation of PyTorch's."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NoReturn

from medsweep.errors import TimeLimitReached

_STOPS = (signal.SIGINT, signal.SIGTERM)
_GRACE_SECONDS = 10
_REPEAT_SECONDS = 5  # of an interruption, which a recipe may swallow

_patient_until = 0.0


def stop_on_signals() -> None:
    for stop in _STOPS:
        signal.signal(stop, signal.default_int_handler)
    _watch_for_unheeded()


@cache
def _watch_for_unheeded() -> None:
    """Python runs a handler only between operations. A harmless signal of our own tells whether it still does."""
    heeded, (reading, writing), main = threading.Event(), os.pipe(), threading.get_ident()

    def watch() -> None:
        while True:
            (number,) = os.read(reading, 1)
            if number in _STOPS or (number == signal.SIGALRM and time.monotonic() >= _patient_until):
                heeded.clear()
                signal.pthread_kill(main, signal.SIGURG)  # which also wakes it from a wait
                if not heeded.wait(_GRACE_SECONDS):
                    os.write(2, b"Stopped in the middle of an operation that cannot be interrupted.\n")
                    os._exit(1)  # as after any kill, the same command resumes

    os.set_blocking(writing, False)
    signal.signal(signal.SIGURG, lambda *_: heeded.set())
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    threading.Thread(target=watch, name="signals", daemon=True).start()


class _Interruption(BaseException):
    """No `Exception`, which would count as a trial's failure."""


@contextmanager
def interrupted_at(until: float, patient_until: float = 0) -> Iterator[None]:
    """Raises TimeLimitReached from the block at that time. Only the main thread can be interrupted.

    A command that is within one operation exits, though not before `patient_until`.
    """
    global _patient_until
    if until == math.inf or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> NoReturn:
        raise _Interruption

    handler, _patient_until = signal.signal(signal.SIGALRM, interrupt), patient_until
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, max(until - time.monotonic(), 0.1), _REPEAT_SECONDS)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except _Interruption:
        raise TimeLimitReached from None
    finally:
        signal.signal(signal.SIGALRM, handler)
