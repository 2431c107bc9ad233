"""What can happen to a command that writes: a kill, a full disk, and another account that looks on."""

import faulthandler
import gc
import json
import os
import pwd
import signal
import subprocess
import sys
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

_CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.link", "shutil.rmtree"}
_STUCK_SECONDS = 30

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")


def in_child(action):
    """Runs it in a forked process, which has the imports already. Returns its result, or None if it was killed."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            gc.freeze()  # freeing one of the parent's objects could wait for a thread that was not forked
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            faulthandler.register(signal.SIGALRM, file=sys.__stderr__, chain=True)
            signal.alarm(_STUCK_SECONDS)
            os.write(writing, json.dumps({"result": action()}).encode())
        except BaseException:
            os.write(writing, json.dumps({"error": traceback.format_exc()}).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), f"status {status}"
    answer = json.loads(answer or "{}")
    assert "error" not in answer, answer["error"]
    return answer.get("result")


def killed_at(change, action, folder):
    """SIGKILL just before that change to the files under `folder`, counted from 0.

    Returns None, or the number of changes if the action ended first.
    """

    def run():
        count = 0

        def watch(event, arguments):
            nonlocal count
            if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
                path = str(arguments[0])
                if path.startswith(str(folder)) or (event != "open" and not path.startswith("/")):  # as rmtree's are
                    if count == change:
                        os.kill(os.getpid(), signal.SIGKILL)
                    count += 1

        sys.addaudithook(watch)
        action()
        return count

    return in_child(run)


def as_account(action, uid=None, groups=()):
    """By default, as `nobody`."""

    def run():
        nobody = pwd.getpwnam("nobody")
        os.setgroups(groups)
        os.setgid(nobody.pw_gid)
        os.setuid(uid or nobody.pw_uid)
        return action()

    return in_child(run)


def readable_by_others(folder, text):
    """The files under `folder` whose content or name gives `text` away to another account."""
    paths = list(folder.rglob("*"))

    def look():
        found = []
        for path in paths:
            with suppress(OSError):
                seen = str([entry.name for entry in path.iterdir()]).encode() if path.is_dir() else path.read_bytes()
                found += [path.relative_to(folder).as_posix()] * (text.encode() in seen)
        return sorted(found)

    return as_account(look)


@contextmanager
def small_disk(folder, kilobytes):
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k,mode=755", "tmpfs", folder]).returncode:
        pytest.skip("this account cannot mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, but_bytes=0):
    """Returns the file that takes up the room."""
    (filler := disk / "filler").write_bytes(b"")
    room = os.statvfs(disk)
    filler.write_bytes(bytes(max(0, room.f_bavail * room.f_frsize - but_bytes)))
    return filler


def contents(folder, hidden=False):
    files = {file.relative_to(folder).as_posix(): file for file in Path(folder).rglob("*") if file.is_file()}
    return {name: file.read_bytes() for name, file in files.items() if hidden or "/." not in f"/{name}"}


def hidden_names(folder):
    return {path.name for path in Path(folder).rglob(".*")}


@contextmanager
def open_to_all():
    """A folder that any account can enter, under umask 022. pytest's own folders are closed, and would hide a leak."""
    umask = os.umask(0o022)
    try:
        with TemporaryDirectory(dir="/tmp") as folder:
            Path(folder).chmod(0o755)
            yield Path(folder)
    finally:
        os.umask(umask)
