"""A trial can lose any one checkpoint: a running one keeps the one before, and a completed one a second copy."""

import re

from medsweep.console import say
from medsweep.storage.folder import Folder
from medsweep.storage.tensors import LOST, read_tensors, to_bytes
from medsweep_models.protocols.trial import State


def save_checkpoint(sweep: Folder, trial: str, step: int, state: State, is_last: bool = False) -> None:
    content = to_bytes(state)
    for name in [f"{step}.safetensors", f"{step}.copy.safetensors"][: 1 + is_last]:
        sweep.write(f"checkpoints/{trial}/{name}", content)


def copy_checkpoint(source: Folder, trial: str, step: int, target: Folder, copy: str, is_last: bool = False) -> bool:
    """To the trial `copy` of another sweep. Returns False if there is none at this step."""
    found, state = latest_checkpoint(source, trial, step)
    if state is not None and found == step:
        save_checkpoint(target, copy, step, state, is_last)
    return state is not None and found == step


def latest_checkpoint(sweep: Folder, trial: str, up_to: float) -> tuple[int, State | None]:
    """The step and state of the latest valid checkpoint, or (0, None)."""
    for step, name in reversed(list_checkpoints(sweep, trial) if up_to else []):
        if step <= up_to:
            try:
                return step, read_tensors(sweep, name)[0]
            except LOST:
                say(f"{sweep}/{name} is damaged, so it is passed over.")
    return 0, None


def list_checkpoints(sweep: Folder, trial: str) -> list[tuple[int, str]]:
    folder = f"checkpoints/{trial}"
    names = (name for name in sweep.names(folder) if re.fullmatch(r"\d+(\.copy)?\.safetensors", name))
    return sorted((int(name.partition(".")[0]), f"{folder}/{name}") for name in names)
