"""Names an exception of the user's code at the user's own line, in words that are fit for a log."""

import dis
import linecache
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import torch

from medsweep.errors import SweepError
from medsweep.storage.failures import store_traceback
from medsweep.storage.folder import Folder
from medsweep.storage.layout import OUR_PACKAGES
from medsweep_datasets import InputError
from medsweep_datasets.shards.manifest import SPLITS
from medsweep_models.protocols.pretrained import SOURCE_NAME

# As the interpreter or PyTorch's operators raise them, these speak of names, types and shapes.
_OF_CODE = (NameError, AttributeError, ImportError, TypeError, RuntimeError, IndexError, ZeroDivisionError)
_LAYERS = str(Path(torch.nn.__file__).parent)


@contextmanager
def mistakes_named(folder: Folder) -> Iterator[None]:
    try:
        yield
    except (InputError, SweepError):
        raise
    except Exception as error:
        raise InputError(mistake_text(error, folder)) from None


def mistake_text(error: Exception, folder: Folder) -> str:
    """Its message is shown only if it cannot quote a patient. The whole traceback goes into `folder`."""
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = []
    for frame, number in [(frame, number) for frame, number in frames if _is_users(frame)][-3:]:
        file = frame.f_code.co_filename
        lines += [f"{file}, line {number}, in {frame.f_code.co_name}", f"    {linecache.getline(file, number).strip()}"]
    kind, stored = type(error).__name__, store_traceback(error, folder)
    what = f"{kind}: {error}" if _is_about_code(error, frames[-1][0]) else f"{kind}. Its message may quote a patient."
    return "\n".join(["The recipe's code raised an error.", *lines, what, f"The traceback is in {stored}"])


def _is_users(frame: FrameType) -> bool:
    file, package = frame.f_code.co_filename, frame.f_globals.get("__name__", "").partition(".")[0]
    is_installed = "-packages" in file or file.startswith((sysconfig.get_path("stdlib"), "<frozen"))
    return package not in OUR_PACKAGES and not is_installed


def _is_about_code(error: Exception, last: FrameType) -> bool:
    file, package = last.f_code.co_filename, last.f_globals.get("__name__", "").partition(".")[0]
    if isinstance(error, KeyError):
        return any(error.args == (split,) for split in SPLITS)
    if "/" in str(error):  # a path may hold an id
        return False
    if file == SOURCE_NAME or file.startswith(_LAYERS) or (package == "torch" and type(error) is RuntimeError):
        return True
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    is_raised_by_hand = trace is None or dis.opname[last.f_code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"
    return (
        type(error) in (*_OF_CODE, ModuleNotFoundError)
        and not is_raised_by_hand
        and (_is_users(last) or package in OUR_PACKAGES)
    )
