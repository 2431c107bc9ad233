"""Ctrl-C, SIGTERM and a time limit end a command even in the middle of one long operation of PyTorch's."""

import os
import signal
import threading
from functools import cache

_STOPS = (signal.SIGINT, signal.SIGTERM)
_GRACE_SECONDS = 10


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
            if os.read(reading, 1)[0] in (*_STOPS, signal.SIGALRM):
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
