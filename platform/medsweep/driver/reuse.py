"""A trial that equals one of a stored sweep takes that one's reports and weights, and does not train them again."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from medsweep.errors import SweepError
from medsweep.journal.facts import SCORING_RULES, Drawn, Reported
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.journal.status import first_facts, read_state
from medsweep.plan.recorded import is_related
from medsweep.space.seeds import fingerprint
from medsweep.storage.checkpoints import copy_checkpoint
from medsweep.storage.folder import Folder
from medsweep.storage.layout import sweep_folder
from medsweep.storage.results import load_score, save_score
from medsweep.workers.messages import TrialSpec
from medsweep_datasets import InputError

_MOST_SWEEPS = 20  # the newest, since each is read whole


class StoredTrials:
    """Of the sweeps with the same recipe, code, data and libraries."""

    def __init__(self, sweep: Folder, state: SweepState) -> None:
        self._sweep, self._state = sweep, state

    def next_report(self, trial: TrialRecord) -> Reported | None:
        """As a worker would give it: at the trial's next stop, or else as far towards it as there are weights."""
        if trial.is_retraining or not (equals := self._trials.get(_key(trial.drawn))):
            return None
        stops = TrialSpec.of(trial, self._state.created.identity["rungs"]).stops
        stop = next(stop for stop in stops if stop > trial.step)
        for name, stored in equals:
            metrics, source = stored.curve.get(stop, {}), sweep_folder(name)
            is_last = stop == stops[-1]
            if self._state.objective in metrics and (not is_last or self._copy_score(source, stored, trial, stop)):
                if stored.checkpoint == stop:
                    copy_checkpoint(source, stored.id, stop, self._sweep, trial.id, is_last)
                report = _report(name, stored, trial, stop)
                return replace(report, state="completed" if is_last else "running", metrics=metrics)
        for name, stored in sorted(equals, key=lambda pair: -pair[1].checkpoint):
            step = stored.checkpoint
            if trial.step < step < stop and copy_checkpoint(sweep_folder(name), stored.id, step, self._sweep, trial.id):
                return _report(name, stored, trial, step)
        return None

    def _copy_score(self, source: Folder, stored: TrialRecord, trial: TrialRecord, step: int) -> bool:
        is_whole = (stored.state, stored.step) == ("completed", step)
        if is_whole and (score := load_score(source, stored.id, "validation")):
            save_score(self._sweep, trial.id, "validation", score)
            return True
        return False

    @cached_property
    def _trials(self) -> dict[int, list[tuple[str, TrialRecord]]]:
        assert self._state.started
        versions, found = self._state.started.provenance["versions"], defaultdict(list)
        for name, state in self._related_sweeps():
            for trial in state.trials.values():
                trained_once = sum(report.state == "completed" for report in trial.reports) <= 1
                if trained_once and not trial.is_retraining and trial.provenance.get("versions") == versions:
                    found[_key(trial.drawn)].append((name, trial))
        return found

    def _related_sweeps(self) -> Iterator[tuple[str, SweepState]]:
        """A sweep whose code changed on the way has trials of two versions."""
        ours = replace(self._state.created, identity=self._state.identity)
        related = (first for first in first_facts() if first.id != ours.id and is_related(first, ours))
        length = ours.identity.get("schedule_steps")  # which changes a trial from its first steps on
        for first in islice((one for one in related if one.identity.get("schedule_steps") == length), _MOST_SWEEPS):
            with suppress(InputError, SweepError):  # damaged, or just deleted
                state = read_state(first.name)
                is_rescored = first.scoring_rules != SCORING_RULES or (first.predecessor and not first.is_continuation)
                if len(state.accepted_sources) == 1 and not is_rescored:
                    yield first.name, state


def _key(drawn: Drawn) -> int:
    return fingerprint([drawn.config, drawn.seed, drawn.fold])


def _report(name: str, stored: TrialRecord, trial: TrialRecord, step: int) -> Reported:
    points: dict[str, dict[int, float]] = defaultdict(dict)
    for report in stored.reports:
        for term, curve in report.losses.items():
            points[term] |= {at: value for at, value in curve if trial.step < at <= step}
    losses = {term: list(curve.items()) for term, curve in points.items()}
    return Reported(trial.id, step, "running", losses, hardware=stored.reports[-1].hardware, reused_from=name)
