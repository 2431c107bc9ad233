"""A node's copies of remote shards, by hash. Processes that want the same one at once download it once."""

import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from medsweep import settings
from medsweep.storage.home import private_cache, private_lock
from medsweep_datasets.outputs import private_file


def cached(sha256: str, download: Callable[[], bytes]) -> bytes:
    """What `download` gives is kept only if it has that hash, and there is room."""
    with ExitStack() as on_exit:
        try:
            path = private_cache() / "shards" / f"{sha256}.shard"
            on_exit.enter_context(private_lock(path.with_suffix(".lock")))  # freed if its holder is killed
        except OSError:  # a cache that cannot be written costs downloads, and not the sweep
            return download()
        with suppress(OSError):
            if _has_hash(content := path.read_bytes(), sha256):
                os.utime(path)
                return content
        content = download()
        if _has_hash(content, sha256) and len(content) <= settings.cache_bytes():
            with suppress(OSError), private_lock(path.with_name("room.lock")):
                _keep(content, path)
        return content


def _has_hash(content: bytes, sha256: str) -> bool:
    return hashlib.sha256(content).hexdigest() == sha256


def _keep(content: bytes, path: Path) -> None:
    others = sorted((file for file in path.parent.glob("*.shard") if file != path), key=lambda f: -f.stat().st_mtime)
    total = len(content)
    for file in others:  # the least recently used go
        if (total := total + file.stat().st_size) > settings.cache_bytes():
            file.unlink()
    try:
        private_file(path).write_bytes(content)  # a half-written file fails its hash
    except OSError:  # a full disk costs another download, and not the sweep
        path.unlink(missing_ok=True)
