"""Keeping Python's cycle collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collections() -> Iterator[None]:
    """For importing a large library. It makes little garbage, and collections would take a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # Freezing and thawing moves the new objects to the oldest generation without a look at them.
            gc.freeze()
            gc.unfreeze()
            gc.enable()
