"""Tries each thing that a sweep needs of its storage, so that what is lacking is named before any training."""

import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

from medsweep.errors import StorageError, StorageOutage
from medsweep.storage.folder import Folder
from medsweep.storage.layout import STORAGE_ADVICE, storage_root
from medsweep.storage.s3 import S3Folder
from medsweep_datasets import InputError


@contextmanager
def storage_probe() -> Iterator[Folder]:
    """A new file, for other nodes to look for. Raises InputError if the storage is unfit, or StorageOutage if down."""
    root = storage_root()
    probe = root / f".probe-{uuid.uuid4().hex}"
    feature = "honour If-None-Match on a write" if isinstance(root, S3Folder) else "have hard links"
    no_fence = f"The storage must {feature}, since nothing else keeps two drivers of a sweep apart. Use one that does."
    with _refused_with(STORAGE_ADVICE):
        probe.write("", b"plain")  # first, so that a later refusal cannot be about the keys or the bucket
    try:
        with _refused_with("A sweep must be able to read, list and delete its files, such as spent checkpoints."):
            probe.read("")
            probe.delete("")
        with _refused_with(no_fence):
            if not _creates_once(probe):
                raise StorageError(f"{root} let two writers create the same file.")
        yield probe
    finally:
        with suppress(StorageError):
            probe.delete("")


def _creates_once(probe: Folder) -> bool:
    """Two writers at once, which can catch a store that looks and then writes, and then two in turn."""
    with ThreadPoolExecutor(2) as writers:
        winners = sum(writers.map(partial(_wins, probe), (b"one", b"other")))
    return winners + probe.create("", b"third") <= 1 and not probe.create("", b"fourth")


def _wins(probe: Folder, content: bytes) -> bool:
    with suppress(StorageOutage):  # S3 may tell the loser of a race to try again
        return probe.create("", content)
    return False


@contextmanager
def _refused_with(advice: str) -> Iterator[None]:
    try:
        yield
    except StorageOutage:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error} was written, and cannot be read back.\n{STORAGE_ADVICE}") from None
    except StorageError as error:
        raise InputError(f"{error}\n{advice}") from None
