"""An exception's text may quote a patient, so it stays in the sweep's storage. Only its type and frames leave."""

import hashlib
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from medsweep.errors import SweepError
from medsweep.redaction import redacted
from medsweep.storage.folder import Folder
from medsweep_datasets import InputError

ERRORS = "errors"  # in a sweep's folder: tracebacks that belong to no trial

_FRAME = re.compile(r'  File "[^"]+", line \d+, in [\w<>.]+')
_TYPE = re.compile(r"[A-Za-z_][\w.<>]*(?=:|$)")
_GROUP_MARGIN = re.compile(r"^ *\| ")
_OUR_OWN_WORDS = re.compile(
    r"[^\W\d]\S* is not finite at step \d+\Z|Its worker died \d+ times"
    r"|[\w, -]+ made no progress for \d+ s, in a \w+|--time-limit ended it before its first rung"
    r"|There is no winner: \d+ of \d+ trials diverged or failed|The first \d+ trials all failed"
)
_REFUSAL = re.compile(rf"^{InputError.__module__}\.InputError: (.*)\Z", re.MULTILINE | re.DOTALL)


def outline(error: str) -> str:
    """What may leave the storage of a recorded error: each exception's type and frames, without source lines."""
    own_words = _OUR_OWN_WORDS.match(error)
    kept = [own_words[0]] if own_words else []
    frames: list[str] = []
    for line in (_GROUP_MARGIN.sub("", line) for line in error.split("\n")):
        if _FRAME.fullmatch(line):
            frames.append(line)
        elif frames and not line.startswith(" "):
            kind = _TYPE.match(line)
            kept += ["Traceback (most recent call last):", *frames, kind[0]] if kind else []
            frames = []
    return "\n".join(kept)


def for_log(error: str | None, sweep_name: str, last_line_only: bool = False) -> str:
    """A recorded error for the console, which a cluster keeps as the job's log.

    An InputError keeps its message, which is written for the user and quotes no data.
    """
    error = (error or "").strip()
    if refusal := _REFUSAL.search(error):
        return refusal[1]
    if (shown := outline(error)) == error:
        return error
    shown = shown.rpartition("\n")[2] if last_line_only else shown
    return f"{shown}\n`medsweep status {sweep_name} --errors` shows its message, which may quote a patient.".lstrip()


@contextmanager
def text_withheld(sweep: Folder) -> Iterator[None]:
    """Stores an unexpected exception's traceback with the sweep, and raises a SweepError that is fit for a log."""
    try:
        yield
    except (InputError, SweepError):
        raise
    except Exception as error:
        store_traceback(error, sweep)
        raise SweepError(for_log(redacted(traceback.format_exc()), sweep.name)) from None


def store_traceback(error: Exception, folder: Folder) -> str:
    """Returns where it is."""
    content = redacted("".join(traceback.format_exception(error))).encode(errors="backslashreplace")
    folder.write(name := f"{ERRORS}/{hashlib.sha256(content).hexdigest()[:12]}.txt", content)
    return f"{folder}/{name}"


def withheld_errors(sweep: Folder) -> list[str]:
    return [(sweep / ERRORS).read(name).decode() for name in sweep.names(ERRORS)]
