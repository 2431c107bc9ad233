"""What an MLflow run should hold, and the parts that a sweep's run and its trials' runs share."""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mlflow.entities import Metric

from medsweep.journal.state import SweepState
from medsweep.storage.failures import outline

LONGEST_TEXT = 5000
STANDING = "leaderboard/standing"

_PLURAL = re.compile(r"(?<![siu])(?<!bia|sse)(?<!ie)s$")  # and not loss, axis, radius, bias, classes or series
_SIGNS = str.maketrans({"<": " lt ", ">": " gt ", "≤": " le ", "≥": " ge "})

# MLflow has no status for paused, pruned or diverged, so the tag `state` tells apart what shares one.
STATUS_OF = {
    "running": "RUNNING",
    "paused": "RUNNING",
    "completed": "FINISHED",
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "interrupted": "KILLED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


@dataclass(frozen=True)
class RunContent:
    name: str
    state: str
    started: float
    updated: float
    params: dict[str, str]
    tags: dict[str, str]
    metrics: list[Metric]  # only ever grows at its end, for a running trial

    @property
    def status(self) -> str:
        return STATUS_OF[self.state]


def origin_tags(state: SweepState, provenance: Mapping[str, str]) -> dict[str, str]:
    """Our own, and those that fill MLflow's columns User, Source and Version."""
    started = state.started
    tags = {
        "mlflow.user": started and started.user,
        "mlflow.source.name": (started and started.script) or state.created.script,
        "mlflow.source.type": "LOCAL",
        "mlflow.source.git.commit": provenance.get("git_commit", "").removeprefix("unknown"),
    }
    tags["pretrained"] = state.pretrained
    return {**provenance, "sweep": state.created.name, **{name: value for name, value in tags.items() if value}}


def score_key(state: SweepState, split: str, metric: str, among: Collection[str] = ()) -> str:
    """Only the objective stands at the top. MLflow folds the keys with a slash into a section of their own."""
    return f"{split}_{as_key(metric)}" if metric == state.objective else f"{split}/{as_key(metric, among)}"


def parameters(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """`length_scales=[20, 5]` becomes `length_scale.0` and `length_scale.1`, which the UI can filter and plot."""
    for name, value in values.items():
        if isinstance(value, list):
            stem = name[:-1] if _PLURAL.search(name) and name[:-1] not in values else name
            yield from parameters({f"{stem}.{place}": item for place, item in enumerate(value)})
        elif isinstance(value, Mapping):
            yield from parameters({f"{name}.{as_key(key, value)}": item for key, item in value.items()})
        else:
            yield name, str(value)[:LONGEST_TEXT]


def within_limit(markdown: str, whole_is_in: str) -> str:
    """MLflow limits a description's length, so a long one is cut between paragraphs."""
    if len(markdown) <= LONGEST_TEXT:
        return markdown
    rest = f"\n\nThe rest is in {whole_is_in}."
    return markdown[: LONGEST_TEXT - len(rest)].rsplit("\n\n", 1)[0] + rest


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def error_tag(error: str | None, state: SweepState) -> str:
    """The only way that a recorded error reaches MLflow."""
    if not error:
        return ""
    return outline(error)[-LONGEST_TEXT:] or f"See `medsweep status {state.created.name} --errors`."


def as_key(name: str, among: Collection[str] = ()) -> str:
    """In the letters that MLflow allows. A hash follows if another name that it is `among` would get that key."""
    key = _spelled(name)
    is_shared = key != name and Counter(map(_spelled, among))[key] > 1
    return f"{key}_{zlib.crc32(name.encode()):08x}" if is_shared else key


def _spelled(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name.replace("'s", "").translate(_SIGNS))
