"""What a trial leaves beside its weights: per-patient scores, and PNG figures that show no single real patient."""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from medsweep.storage.folder import Folder
from medsweep.storage.tensors import LOST, read_tensors, to_bytes
from medsweep_models import Score
from medsweep_models.metrics.resampling import Resamples

FIGURES, READOUTS = "figures", "readouts"


def save_figures(sweep: Folder, trial: str, figures: Mapping[str, Any]) -> None:
    for name, picture in figures.items():
        picture.save(content := io.BytesIO(), "PNG")
        sweep.write(f"{FIGURES}/{trial}/{name}.png", content.getvalue())


def baseline_key(trial: str, baseline: str) -> str:
    """The key of a baseline's score beside this trial. Its name is hashed, since it may be any text."""
    return f"{trial}-baseline-{hashlib.sha256(baseline.encode()).hexdigest()[:16]}"


def save_score(sweep: Folder, key: str, split: str, score: Score) -> None:
    about = {"metrics": {name: float(value) for name, value in score.metrics.items()}, "patients": list(score.patients)}
    sweep.write(_name(key, split), to_bytes(score.per_patient, about | {"task": score.task}))


def load_score(sweep: Folder, key: str, split: str) -> Score | None:
    try:
        per_patient, about = read_tensors(sweep, _name(key, split))
    except LOST:
        return None
    return Score(about["metrics"], about["patients"], per_patient, about.get("task", ""))


def save_resamples(sweep: Folder, trial: str, split: str, resamples: Resamples, patients: Sequence[str]) -> None:
    """Of the seeds whose median is `trial`. With them, two sweeps are paired by patient without their recipes."""
    tensors = {"scores": resamples.scores, "influence": resamples.influence}
    save_score(sweep, f"{trial}-resamples", split, Score({"patients": resamples.patients}, patients, tensors))


def load_resamples(sweep: Folder, trial: str, split: str) -> tuple[Resamples, set[str]] | None:
    """With the ids that were resampled."""
    if (stored := load_score(sweep, f"{trial}-resamples", split)) is None:
        return None
    tensors = stored.per_patient
    return Resamples(tensors["scores"], tensors["influence"], stored.metrics["patients"]), set(stored.patients)


def save_readout(sweep: Folder, key: str, content: Mapping[str, Any]) -> None:
    sweep.write(f"{READOUTS}/{key}.json", json.dumps(content).encode())


def load_readout(sweep: Folder, key: str) -> dict[str, Any] | None:
    """`key` is a trial, for its fitted heads, or TRIAL-SPLIT, for their results."""
    try:
        return json.loads(sweep.read(f"{READOUTS}/{key}.json"))
    except (*LOST, ValueError):
        return None


def delete_readouts(sweep: Folder, trial: str) -> None:
    for key in (f"{trial}-test", f"{trial}-validation", trial):
        sweep.delete(f"{READOUTS}/{key}.json")


def delete_score(sweep: Folder, key: str, split: str) -> None:
    sweep.delete(_name(key, split))


def _name(key: str, split: str) -> str:
    return f"scores/{split}/{key}.safetensors"
