"""A sweep in a few fields, cached beside its journal so that listing sweeps need not read every trial."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from medsweep.errors import StorageError
from medsweep.journal.segments import has_segment, read_facts, segment_count
from medsweep.journal.state import SweepState
from medsweep.storage.folder import Folder

_FILE = "summary.json"


@dataclass(frozen=True)
class Summary:
    """What the first `segments` segments of a journal say. The scores are those of the winner's seeds."""

    segments: int
    created: float
    updated: float
    ended: str | None
    data_name: str
    objective: str
    trials: int
    validation: list[float]
    test: list[float]
    has_outdated_scores: bool
    model_uri: str | None


def summary_of(sweep: Folder) -> Summary | None:
    """None if it has no journal. The cache counts only while it covers exactly the journal's segments."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        cached = Summary(**json.loads(sweep.read(_FILE)))
        if has_segment(sweep, cached.segments - 1) and not has_segment(sweep, cached.segments):
            return cached
    segments = segment_count(sweep)
    return cache_summary(sweep, SweepState(read_facts(sweep, segments)), segments) if segments else None


def cache_summary(sweep: Folder, state: SweepState, segments: int) -> Summary:
    summary = Summary(
        segments=segments,
        created=state.created.time,
        updated=state.updated,
        ended=state.ended.state if state.ended else None,
        data_name=state.created.data_name,
        objective=state.objective,
        trials=len(state.search_trials),
        validation=state.winner_scores("validation"),
        test=state.winner_scores("test"),
        has_outdated_scores=state.has_outdated_scores,
        model_uri=state.model_uri,
    )
    with suppress(StorageError):  # a reader may have no right to write
        replace(sweep, patience=0).write(_FILE, json.dumps(asdict(summary)).encode())
    return summary
