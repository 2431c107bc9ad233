"""Compiles the C++ for this CPU's instructions, once for each account, and loads it."""

import ctypes
import hashlib
import os
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from medsweep_datasets.scratch import scratch_folder
from medsweep_models.training.compiling import or_fall_back

_SOURCES = Path(__file__).parent
_COMMON_FLAGS = ("-std=c++17", "-O2", "-ftree-vectorize", "-ffp-contract=fast", "-shared", "-fPIC", "-mfma")
_FLAGS = {"AVX2": ("-mavx2",), "AVX512": ("-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl")}
_BFLOAT16_FLAG = "-mavx512bf16"


def instruction_flags() -> tuple[str, ...]:
    """None on a CPU that the C++ is not written for."""
    level = torch.backends.cpu.get_cpu_capability()
    has_bfloat16 = level == "AVX512" and torch.cpu.get_capabilities().get("avx512_bf16")
    return (*_FLAGS.get(level, ()), *[_BFLOAT16_FLAG] * bool(has_bfloat16))


def is_available(dtype: torch.dtype = torch.float32) -> bool:
    """Whether this CPU has the instructions for products in this precision, and the library can be built."""
    flags = instruction_flags()
    return bool(flags) and (dtype == torch.float32 or _BFLOAT16_FLAG in flags) and bool(_library(flags, _compiler()))


def library() -> ctypes.CDLL:
    loaded = _library(instruction_flags(), _compiler())
    assert loaded, "the library is not available"
    return loaded


@cache
def _library(flags: tuple[str, ...], compiler: str | None) -> ctypes.CDLL | None:
    """A compiler that fails gives one warning."""
    if compiler:
        with or_fall_back():
            loaded = _load([compiler, *_COMMON_FLAGS, *flags])
            loaded.step_bytes.restype = loaded.encoder_bytes.restype = ctypes.c_int64
            return loaded
    return None


def _load(command: list[str]) -> ctypes.CDLL:
    sources = sorted(file for file in _SOURCES.iterdir() if file.suffix in (".h", ".cpp"))
    digest = hashlib.sha256(b"\0".join([*map(str.encode, command), *map(Path.read_bytes, sources)])).hexdigest()
    kept = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "medsweep" / f"dgpvae-{digest[:16]}.so"
    with suppress(OSError):  # not there yet, or from another system that shares this home
        return ctypes.CDLL(str(kept))
    with scratch_folder() as folder:
        built = folder / kept.name
        compiled = subprocess.run([*command, _SOURCES / "library.cpp", "-o", built], capture_output=True, text=True)
        if compiled.returncode:
            raise RuntimeError(f"{command[0]} failed: {compiled.stderr.strip()[:500]}")
        with suppress(OSError):  # either folder may forbid writing or running
            kept.parent.mkdir(0o700, parents=True, exist_ok=True)
            Path(shutil.copy(built, kept.with_suffix(f".{folder.name}"))).replace(kept)
            return ctypes.CDLL(str(kept))
        return ctypes.CDLL(str(built))


def _compiler() -> str | None:
    return shutil.which(os.environ.get("CXX", "c++"))
