"""Checkpoints and per-patient scores, as safetensors files with a format version."""

import json
from collections.abc import Iterable
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from medsweep.journal.state import TrialRecord
from medsweep.storage.folder import Folder
from medsweep_datasets.errors import require_known_format
from medsweep_models import Score
from medsweep_models.protocols.trial import State

FORMAT_VERSION = 1


def save_checkpoint(sweep: Folder, trial: str, step: int, state: State) -> None:
    _save(sweep, _checkpoint_name(trial, step), state, {})


def load_checkpoint(sweep: Folder, trial: str, step: int) -> State:
    return _load(sweep, _checkpoint_name(trial, step))[0]


def drop_spent_checkpoints(sweep: Folder, trials: Iterable[TrialRecord]) -> None:
    """Keep only what the journal can still ask for. A worker may already have written a later one."""
    for trial in trials:
        if trial.state != "running" and not trial.checkpoint:
            sweep.delete(f"checkpoints/{trial.id}")
        for step in checkpoint_steps(sweep, trial.id):
            if step < trial.checkpoint:
                sweep.delete(_checkpoint_name(trial.id, step))


def checkpoint_steps(sweep: Folder, trial: str) -> list[int]:
    return [int(name.removesuffix(".safetensors")) for name in sweep.names(f"checkpoints/{trial}")]


def _checkpoint_name(trial: str, step: int) -> str:
    return f"checkpoints/{trial}/{step}.safetensors"


def save_score(sweep: Folder, key: str, split: str, score: Score) -> None:
    about = {"metrics": {name: float(value) for name, value in score.metrics.items()}, "patients": list(score.patients)}
    _save(sweep, _score_name(key, split), score.per_patient, about)


def load_score(sweep: Folder, key: str, split: str) -> Score | None:
    if not sweep.exists(_score_name(key, split)):
        return None
    per_patient, about = _load(sweep, _score_name(key, split))
    return Score(about["metrics"], about["patients"], per_patient)


def to_bytes(tensors: dict[str, Tensor], about: dict[str, Any] | None = None) -> bytes:
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    copies = {
        name: torch.as_tensor(tensor).detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    return safetensors.torch.save(copies, {"format_version": str(FORMAT_VERSION), "about": json.dumps(about or {})})


def _score_name(key: str, split: str) -> str:
    return f"scores/{split}/{key}.safetensors"


def _save(sweep: Folder, name: str, tensors: dict[str, Tensor], about: dict[str, Any]) -> None:
    sweep.write(name, to_bytes(tensors, about))


def _load(sweep: Folder, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safetensors.safe_open(sweep.path / name, "pt") as file:
        metadata = file.metadata()
        require_known_format(f"{sweep}/{name}", int(metadata["format_version"]), FORMAT_VERSION)
        return {key: file.get_tensor(key) for key in file.keys()}, json.loads(metadata["about"])  # noqa: SIM118
