"""Temporary folders that are deleted even if their process is killed."""

import atexit
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory  # noqa: TID251

# Its input ends without a line only if this process dies. The pause lets that one's children stop writing.
_JANITOR = 'trap "" HUP INT TERM; exec 3<&0; { read line <&3 || { sleep 3; rm -rf -- "$0"; }; } &'


@contextmanager
def scratch_folder(prefix: str = "medsweep-", parent: Path | None = None) -> Iterator[Path]:
    """Closed to other accounts."""
    folder, unread = TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True), subprocess.DEVNULL
    janitor = subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, folder.name], 0, None, subprocess.PIPE, unread, unread, start_new_session=True
    )
    assert janitor.stdin
    janitor.wait()  # for the shell alone: the rest goes on as no child of ours, which Ray would end with a worker
    try:
        yield Path(folder.name)
    finally:
        folder.cleanup()
        with suppress(BrokenPipeError), janitor.stdin:
            janitor.stdin.write(b"\n")


def folder_until_exit() -> Path:
    atexit.register((at_exit := ExitStack()).close)
    return at_exit.enter_context(scratch_folder())
