"""Replace several files of a folder as one step.

New files are written to a hidden folder inside it, which works on a mount point too. Renaming that folder to `ready`
commits them, and they are then moved into place. If the process is killed before the commit, the next one deletes
them. If it is killed after, the next one finishes the move.
"""

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from medsweep_datasets.errors import InputError, OutputError
from medsweep_datasets.outputs.leftovers import remove_old_leftovers
from medsweep_datasets.outputs.locks import try_lock
from medsweep_datasets.outputs.private import file_mode, make_private, private_file, private_folder, set_mode

WORK_FOLDER = ".medsweep-partial"
READY_FOLDER = f"{WORK_FOLDER}/ready"
GIT_IGNORE = ".gitignore"

_IGNORE_ALL = "# Written by medsweep: this folder holds patient data.\n*\n"
_OF_A_DISK = "lost+found"
_WRITE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class Staging:
    """The files that will replace those of `folder`. It does not ask whose those are."""

    def __init__(self, folder: Path, private: bool) -> None:
        self.folder, self._private = folder, private
        self._work, self._ready = folder / WORK_FOLDER, folder / READY_FOLDER
        self._new, self._plan = self._work / "new", self._work / "plan.json"

    @property
    def scratch(self) -> Path:
        return private_folder(self._work / "scratch")

    @property
    def root(self) -> Path:
        """The folder of the staged files."""
        return private_folder(self._new)

    def path(self, name: str) -> Path:
        """Where to write the file that will be `folder / name`."""
        parts = PurePosixPath(name).parts
        if not parts or parts[0] in ("/", WORK_FOLDER) or ".." in parts:
            raise InputError(f"A file's name leads out of {self.folder}, so it was not written.")
        private_folder((self._new / name).parent)
        return self._new / name

    def names(self) -> list[str]:
        """Of the files that have been staged since the last commit."""
        return sorted(file.relative_to(self._new).as_posix() for file in self._new.rglob("*") if file.is_file())

    def has_visible_entries(self) -> bool:
        return any(not entry.name.startswith(".") and entry.name != _OF_A_DISK for entry in self.folder.iterdir())

    def commit(self, remove: Iterable[str] = (), last: str = "") -> None:
        """Move the staged files into place, with `last` at the end, and delete those in `remove`."""
        names = sorted(self.names(), key=lambda name: name == last)
        for name in names:
            self._make_way(self.folder / name)
            if self._private:
                set_mode(self._new / name, file_mode((self._new / name).parent))
            _flush(self._new / name)
        plan = {"move": names, "remove": [name for name in remove if name not in names]}
        stamps = {step: {name: _stamp(self.folder / name) for name in plan[step]} for step in plan}
        private_file(self._plan).write_text(json.dumps(stamps), encoding="utf-8")
        _flush(self._plan)
        self.root.rename(self._ready)
        self._finish_commit()
        remove_old_leftovers(self.folder)

    def claim_folder(self, own: Iterable[str]) -> None:
        """If the folder holds only these files and staged ones, close it to other accounts and hide it from git."""
        tops = {PurePosixPath(name).parts[0] for name in (*own, *self.names(), WORK_FOLDER, GIT_IGNORE, _OF_A_DISK)}
        if self._private and all(entry.name in tops for entry in self.folder.iterdir()):
            make_private(self.folder)
            if not os.path.lexists(self.folder / GIT_IGNORE):
                self.path(GIT_IGNORE).write_text(_IGNORE_ALL, encoding="utf-8")

    def _make_way(self, target: Path) -> None:
        """Whatever could stop the move must fail before the commit."""
        if target.is_dir() and not target.is_symlink():
            raise InputError(f"{target} is a folder, and a file of that name is needed. Move it, or change --out.")
        parent = _make_folder(target.parent, self._private)
        if parent.stat().st_dev != self._work.stat().st_dev or not os.access(parent, os.W_OK | os.X_OK):
            raise InputError(f"Cannot move files into {parent}: it is read-only or on another disk. Change --out.")

    def _finish_commit(self) -> None:
        if not self._ready.exists():
            return
        plan = json.loads(self._plan.read_bytes())
        # A file that changed after the commit was saved by someone else, and stays.
        for name, stamp in plan["move"].items():
            if (self._ready / name).exists() and _stamp(self.folder / name) in (stamp, None):
                _make_folder((self.folder / name).parent, self._private)
                (self._ready / name).replace(self.folder / name)
        for name, stamp in plan["remove"].items():
            if _stamp(self.folder / name) == stamp:
                (self.folder / name).unlink(missing_ok=True)
        shutil.rmtree(self._ready)

    def _tidy_up(self) -> None:
        """Finish a move that was cut short, and delete whatever was not committed."""
        self._finish_commit()
        self._plan.unlink(missing_ok=True)
        for folder in (self._new, self._work / "scratch"):
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def _opened(self) -> Iterator[None]:
        with _locked(self._work / "lock", self.folder):
            self._tidy_up()
            try:
                private_file(self._work / GIT_IGNORE).write_text(_IGNORE_ALL, encoding="utf-8")
                yield
            finally:
                self._tidy_up()
                (self._work / GIT_IGNORE).unlink(missing_ok=True)


@contextmanager
def staging(folder: Path, private: bool = True) -> Iterator[Staging]:
    """Lock the folder, and tidy up after a killed run. What has not been committed at the end is deleted."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    with _naming_faults(folder), ExitStack() as on_exit:
        for made in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            on_exit.callback(_remove_if_empty, made)
        on_exit.callback(_remove_if_empty, folder / WORK_FOLDER)
        files = Staging(_make_folder(folder, private), private)
        with files._opened():
            yield files


@contextmanager
def _locked(lock: Path, folder: Path) -> Iterator[None]:
    """The file is deleted at the end, so that it is no part of an output."""
    busy = InputError(f"Another command is writing to {folder}. Wait until it ends, or change --out.")
    with ExitStack() as on_exit:
        try:
            file = on_exit.enter_context(private_file(lock).open("r+b"))
        except FileNotFoundError:  # its holder is just ending
            raise busy from None
        if not try_lock(file):
            raise busy
        on_exit.callback(lock.unlink, missing_ok=True)
        yield


@contextmanager
def _naming_faults(folder: Path) -> Iterator[None]:
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        if error.errno in _WRITE_FAULTS:
            raise OutputError(f"Cannot write to {folder}: {os.strerror(error.errno)}.") from None
        path = Path(str(error.filename))
        if isinstance(error, PermissionError) and (WORK_FOLDER in path.parts or folder.is_relative_to(path)):
            raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
        raise


def _make_folder(folder: Path, private: bool) -> Path:
    if private:
        return private_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _flush(path: Path) -> None:
    """A network disk may tell only now that it is full."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _stamp(path: Path) -> list[int] | None:
    try:
        found = path.lstat()
    except FileNotFoundError:
        return None
    return [found.st_size, found.st_mtime_ns]
