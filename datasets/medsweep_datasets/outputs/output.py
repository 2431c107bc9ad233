"""A command's output folder, with a record of which job wrote each file in it."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from medsweep_datasets.errors import InputError, require_known_format
from medsweep_datasets.outputs.staging import Staging, staging

RECORD_FILE = ".medsweep-written.json"
_FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Written:
    job: str
    sha256: str


class Output:
    """Stages one job's files for a folder. It replaces only what that job wrote before, and nobody has edited since."""

    def __init__(self, files: Staging, job: str, overwrite: bool) -> None:
        self.folder = files.folder
        self._files, self._job, self._overwrite = files, job, overwrite
        self._record = _read_record(self.folder / RECORD_FILE)
        self._outdated: set[str] = set()

    @property
    def scratch(self) -> Path:
        """A private folder on the same disk, which is deleted at the end."""
        return self._files.scratch

    def stage(self, name: str | os.PathLike[str]) -> Path:
        """Where to write the file that will be `folder / name`. Refuses if someone else's file has that name."""
        name = PurePosixPath(name).as_posix()
        path = self._files.path(name)
        self._refuse_others([name])
        return path

    def adopt(self, names: Iterable[str]) -> None:
        """Count these files as this job's, if the record does not list them."""
        for name in names:
            if name not in self._record:
                self._record[name] = _Written(self._job, sha256_of(self.folder / name))

    def has_earlier_files(self) -> bool:
        return any(written.job == self._job for written in self._record.values())

    def remove_earlier(self) -> None:
        """At the next `publish`, delete the unedited files of this job's earlier runs that are not staged again."""
        self._outdated = set(self._record)

    def publish(self) -> None:
        """Move everything that is staged into place."""
        if not (names := self._files.names()):
            return
        self._refuse_others(names)  # again, since one may have been saved meanwhile
        outdated = {name for name in self._outdated.difference(names) if self._may_remove(name)}
        record = {name: file for name, file in self._record.items() if (self.folder / name).exists()}
        record = {name: file for name, file in record.items() if name not in outdated}
        record |= {name: _Written(self._job, sha256_of(self._files.path(name))) for name in names}
        stored = {"format_version": _FORMAT_VERSION, "files": {name: asdict(record[name]) for name in sorted(record)}}
        self._files.path(RECORD_FILE).write_text(json.dumps(stored, indent=1), encoding="utf-8")
        self._files.claim_folder(self._record)
        self._files.commit(remove=outdated, last=RECORD_FILE)
        self._record, self._outdated = record, set()

    def _may_remove(self, name: str) -> bool:
        return self._record[name].job == self._job and self._objection(name) is None

    def _objection(self, name: str) -> str | None:
        path, written = self.folder / name, self._record.get(name)
        if not os.path.lexists(path):
            return None
        if written is None or not path.is_file():
            return "medsweep has no record of writing it"
        if written.job != self._job:
            return f"it was written by another job ({written.job})"
        return None if sha256_of(path) == written.sha256 else "it has been changed since medsweep wrote it"

    def _refuse_others(self, names: Iterable[str]) -> None:
        for name in [] if self._overwrite else names:
            if objection := self._objection(name):
                raise InputError(
                    f"{self.folder / name} exists, and {objection}. Give --out another folder, or add --overwrite."
                )


@contextmanager
def writing(out: Path, job: str, overwrite: bool = False, private: bool = True) -> Iterator[Output]:
    """Stage files for the folder `out`, and publish them if the block ends without an error.

    `job` says in a few words what is written, and from what, such as "report of my-sweep". It is stored and shown.
    `private` is for patient data: the files are closed to other accounts, and a folder of their own is hidden from git.
    """
    with staging(out, private) as files:
        output = Output(files, job, overwrite)
        yield output
        output.publish()


@contextmanager
def writing_folder(out: Path, job: str, overwrite: bool = False) -> Iterator[Path]:
    """For a job that needs a folder to itself. It fills the empty one given, whose files replace its earlier ones."""
    with staging(out) as files:
        output = Output(files, job, overwrite)
        if not overwrite and files.has_visible_entries() and not output.has_earlier_files():
            raise InputError(f"{out} is not empty. Give --out a new folder, or add --overwrite.")
        yield files.root
        output.remove_earlier()
        output.publish()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_record(path: Path) -> dict[str, _Written]:
    try:
        stored = json.loads(path.read_bytes())
        require_known_format(str(path), stored["format_version"], _FORMAT_VERSION)
        return {name: _Written(**file) for name, file in stored["files"].items()}
    except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
        return {}  # so every file counts as someone else's
