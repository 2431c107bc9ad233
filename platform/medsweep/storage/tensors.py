"""Named tensors and a little JSON, as a safetensors file with a format version."""

import json
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from medsweep.storage.folder import Folder
from medsweep_datasets.errors import require_known_format

FORMAT_VERSION = 1

LOST = (FileNotFoundError, safetensors.SafetensorError)


def to_bytes(tensors: dict[str, Tensor], about: dict[str, Any] | None = None) -> bytes:
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    copies = {
        name: torch.as_tensor(tensor).detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    return safetensors.torch.save(copies, {"format_version": str(FORMAT_VERSION), "about": json.dumps(about or {})})


def read_tensors(folder: Folder, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Raises one of LOST if the file is missing or damaged."""
    content = folder.read(name)
    tensors = safetensors.torch.load(content)
    # The library gives the metadata only of a file on disk. A file starts with its header's length, then the header.
    metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
    require_known_format(f"{folder}/{name}", int(metadata["format_version"]), FORMAT_VERSION)
    return tensors, json.loads(metadata["about"])
