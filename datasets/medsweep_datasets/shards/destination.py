"""The folder that `prepare` writes to, and which shards in it may be replaced."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from medsweep_datasets.errors import InputError
from medsweep_datasets.outputs.locks import try_lock
from medsweep_datasets.outputs.staging import Staging, staging
from medsweep_datasets.shards.manifest import MANIFEST_FILE, SPLITS, Manifest
from medsweep_datasets.shards.sameness import is_same_data
from medsweep_datasets.shards.units import unit_of

_SHARD_NAME = re.compile(rf"({'|'.join(SPLITS)})-\d{{5,}}\.safetensors")
_ADVICE = "Give --out another folder, or add --overwrite."


class Destination:
    """A locked folder for shards. Its manifest is the record of what medsweep wrote there."""

    def __init__(self, files: Staging, overwrite: bool, flags: list[str] | None) -> None:
        self.files, self._overwrite, self.flags = files, overwrite, flags
        self._manifest = files.folder / MANIFEST_FILE

    @property
    def scratch(self) -> Path:
        """A private folder on the same disk, which is deleted at the end."""
        return self.files.scratch

    def check(self, source: str | None) -> None:
        """Refuse whatever can be told before the raw files are read."""
        with self._without_readers():
            earlier = self._earlier()
        if self._overwrite:
            return
        if earlier and source and earlier.settings.get("source") != source:
            raise self._other_data(earlier)
        if not earlier and self.files.has_visible_entries():
            raise InputError(f"{self.files.folder} holds something other than shards. {_ADVICE}")

    def replace_with(self, manifest: Manifest) -> None:
        """Publish the staged shards and manifest. Files that are not shards stay."""
        with self._without_readers():
            earlier, present = self._earlier(), self._shard_names()
            if not self._overwrite:
                if earlier and not is_same_data(earlier, manifest):
                    raise self._other_data(earlier)
                self._refuse_unlisted(set(present).intersection(self.files.names()), earlier)
            outdated = present if self._overwrite else _names_in(earlier)
            self.files.claim_folder(outdated)
            self.files.commit(remove=outdated, last=MANIFEST_FILE)

    def _earlier(self) -> Manifest | None:
        if not self._manifest.is_file():
            return None
        try:
            return Manifest.from_json(self._manifest.read_bytes(), str(self._manifest))
        except InputError:
            if self._overwrite:
                return None
            raise InputError(f"{self._manifest} is not a manifest that this medsweep can read. {_ADVICE}") from None

    def _shard_names(self) -> list[str]:
        return [entry.name for entry in self.files.folder.iterdir() if _SHARD_NAME.fullmatch(entry.name)]

    def _refuse_unlisted(self, names: Collection[str], earlier: Manifest | None) -> None:
        if unlisted := sorted(set(names).difference(_names_in(earlier))):
            raise InputError(f"{self.files.folder / unlisted[0]} exists, and no manifest lists it. {_ADVICE}")

    def _other_data(self, earlier: Manifest) -> InputError:
        size = f"{sum(map(len, earlier.splits.values())):,} {unit_of(earlier)}"
        return InputError(
            f"{self.files.folder} holds another data set ({earlier.name}, {size}, digest {earlier.digest[:8]}). "
            f"{_ADVICE}"
        )

    @contextmanager
    def _without_readers(self) -> Iterator[None]:
        """`Shards.held` takes the other side of this lock."""
        if not self._manifest.is_file():
            yield
            return
        with self._manifest.open("r+b" if os.access(self._manifest, os.W_OK) else "rb") as file:
            if not try_lock(file):
                raise InputError(
                    f"A sweep is reading the shards in {self.files.folder}. "
                    "Wait until it ends, or give --out another folder."
                )
            yield


_current: ContextVar[Destination | None] = ContextVar("destination", default=None)


@contextmanager
def preparing(
    out: Path, overwrite: bool = False, source: str | None = None, flags: list[str] | None = None
) -> Iterator[Destination]:
    """Lock `out` for new shards of the reader `source`. A call for the same folder inside the block joins this one."""
    if (outer := _current.get()) and outer.files.folder.resolve() == out.resolve():
        yield outer
        return
    with staging(out) as files:
        destination = Destination(files, overwrite, flags)
        destination.check(source)
        token = _current.set(destination)
        try:
            yield destination
        finally:
            _current.reset(token)


def _names_in(manifest: Manifest | None) -> list[str]:
    return [shard.name for shard in manifest.shards if _SHARD_NAME.fullmatch(shard.name)] if manifest else []
