"""Named tensors and a little JSON, as a safetensors file with a format version."""

import json
import zlib
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from medsweep.storage.folder import Folder
from medsweep_datasets.errors import require_known_format

FORMAT_VERSION = 1


class DamagedFile(Exception):
    """Its tensors are not those that were written."""


LOST = (FileNotFoundError, safetensors.SafetensorError, DamagedFile)


def to_bytes(tensors: dict[str, Tensor], about: dict[str, Any] | None = None) -> bytes:
    tensors = {name: torch.as_tensor(tensor).detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps(about or {})
    metadata = {"format_version": str(FORMAT_VERSION), "about": text, "crc32": _checksum(tensors, text)}
    try:
        arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    except TypeError:  # NumPy has no bfloat16. PyTorch's writer is slower, and refuses tensors that share memory.
        return safetensors.torch.save({name: tensor.clone() for name, tensor in tensors.items()}, metadata)
    return safetensors.numpy.save(arrays, metadata)


def read_tensors(folder: Folder, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Raises one of LOST if the file is missing or damaged."""
    content = folder.read(name)
    tensors = safetensors.torch.load(content)
    # The library gives the metadata only of a file on disk. A file starts with its header's length, then the header.
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__", {})
    if not (metadata.get("format_version", "").isdecimal() and "about" in metadata):
        raise DamagedFile(f"{folder}/{name}")
    require_known_format(f"{folder}/{name}", int(metadata["format_version"]), FORMAT_VERSION)
    if "crc32" in metadata and metadata["crc32"] != _checksum(tensors, metadata["about"]):  # the first files had none
        raise DamagedFile(f"{folder}/{name}")
    return tensors, json.loads(metadata["about"])


def _checksum(tensors: dict[str, Tensor], about: str) -> str:
    """safetensors checks only a file's header and length."""
    checksum = zlib.crc32(about.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
