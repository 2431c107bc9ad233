import math
import time
import traceback
import warnings
from bdb import BdbQuit
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn import functional as F

from medsweep.activity import Kind, doing
from medsweep.errors import StorageError
from medsweep.journal.facts import Reported, TrialState, finite_metrics
from medsweep.redaction import redacted
from medsweep.space.configs import make_config
from medsweep.storage.checkpoints import latest_checkpoint, save_checkpoint
from medsweep.storage.folder import Folder
from medsweep.storage.results import save_score
from medsweep.workers.messages import ADVANCE_SECONDS, StepResult, TrialSpec
from medsweep.workers.packs import Fold, PackOfOne, on_fold, pack_disagreement
from medsweep_datasets import Shards
from medsweep_models import Pack, Packing, Recipe, Score
from medsweep_models.protocols.pack import NOT_GIVEN, STACKED_PACK, Losses

CHECKPOINT_SECONDS = 300.0
_NOT_A_TRIALS_FAULT = (StorageError, BdbQuit)  # the latter when a user quits the debugger


@dataclass
class _Resident:
    spec: TrialSpec
    group: Hashable
    step: int
    checkpointed_at: float = field(default_factory=time.monotonic)
    device_seconds: float = 0.0  # since its last report
    paths: set[str] = field(default_factory=set)  # that its steps have taken since then
    unreported: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    unlogged: dict[str, tuple[int, float]] = field(default_factory=dict)  # each term's latest step and value

    @property
    def steps_to_stop(self) -> int:
        return next(stop for stop in self.spec.stops if stop > self.step) - self.step

    @property
    def is_repeating(self) -> bool:
        """After a damaged checkpoint, it trains again what the journal already has, and reports none of that."""
        return self.step <= self.spec.checkpoint


class TrainingLoop:
    """Holds a worker's trials in packs, trains them to their next stops, checkpoints them and reports on them."""

    def __init__(
        self,
        recipe: Recipe,
        data: Shards,
        objective: str,
        sweep: Folder,
        device: torch.device,
        plain_pack: Callable[[Fold], Pack] | None = None,
        devices: int = 1,
        memory: float = math.inf,
    ) -> None:
        """`plain_pack` gives the pack for a plain trial, in place of a new pack of one. It occupies `devices`.

        Trials are declined once their packs would take more than `memory` bytes, though never the only one.
        """
        self._devices, self._memory = devices, memory
        self._recipe, self._data, self._objective, self._sweep = recipe, data, objective, sweep
        self._device, self._plain_pack = (
            device,
            plain_pack or (lambda fold: PackOfOne(recipe, on_fold(data, fold), device)),
        )
        self._packing, self._packing_checked = recipe.packing, False
        self._residents: dict[str, _Resident] = {}
        self._delayed: list[tuple[int, TrialSpec]] = []  # with the steps that each still waits
        self._packs: dict[Hashable, Pack] = {}
        self._reports: list[Reported] = []
        self._suspects: list[list[str]] = []
        self._declined: list[str] = []
        self._stride, self._step_seconds = 0, ADVANCE_SECONDS

    def advance(self, admit: Sequence[TrialSpec], drop: Sequence[str], seconds: float = ADVANCE_SECONDS) -> StepResult:
        """Train until a trial reaches a stop, or for about `seconds` so that progress shows."""
        for trial in drop:
            self._remove(trial)
        if not self._residents:
            self._stride = 0  # the last trial's pace says nothing, least of all if it stopped early
        # Trials that resume take up their old distances from each other, and so report in the same order.
        longest_lag = max((spec.lag for spec in admit), default=0)
        self._delayed += [(longest_lag - spec.lag, spec) for spec in admit]
        self._admit_due(0)
        capacity = self._capacity()  # now, while the trials that are about to end still show their size

        trial_steps, end = 0, time.monotonic() + seconds
        while True:
            trial_steps += self._take_a_stride(end - time.monotonic())
            if self._reports or self._suspects or not self._residents or time.monotonic() > end - seconds / 2:
                break

        reports, self._reports = sorted(self._reports, key=lambda report: report.trial), []
        suspects, self._suspects = self._suspects, []
        declined, self._declined = self._declined, []
        steps = {trial: held.step for trial, held in self._residents.items()}
        return StepResult(reports, steps, trial_steps, suspects, declined=declined, capacity=capacity)

    def _peak_bytes(self) -> int:
        packs = (self._packs[group] for group in {resident.group for resident in self._residents.values()})
        return sum(pack.peak_bytes() for pack in packs if hasattr(pack, "peak_bytes"))

    def _capacity(self) -> int | None:
        if not self._packing or self._memory == math.inf or not (taken := self._peak_bytes()):
            return None
        held = len(self._residents)
        fitting = held if self._declined else max(held, int(held * self._memory / taken))
        return min(fitting, self._packing.size(self._device))

    def _admit_due(self, steps_taken: int) -> None:
        delayed, self._delayed = sorted(self._delayed, key=lambda pair: pair[0]), []
        for delay, spec in delayed:
            if delay <= steps_taken or not self._residents:
                self._admit(spec)
            else:
                self._delayed.append((delay - steps_taken, spec))

    def _take_a_stride(self, seconds: float) -> int:
        """Returns the trial-steps made. Strides grow from one step, so that a slow trial soon shows its pace."""
        self._stride = max(1, min(int(seconds / self._step_seconds), 4 * self._stride))
        stops = (resident.steps_to_stop for resident in self._residents.values())
        steps = min([self._stride, *stops, *(delay for delay, _ in self._delayed)])
        trial_steps, start = steps * len(self._residents), time.monotonic()
        # Only now, so that a pack which is refilled at once keeps its graph.
        self._packs = {group: pack for group, pack in self._packs.items() if self._members(group)}
        for group in list(self._packs):
            self._advance_pack(group, steps)
        self._step_seconds = max(time.monotonic() - start, 1e-6) / steps
        self._admit_due(steps)
        return trial_steps

    def _admit(self, spec: TrialSpec) -> None:
        trial, step = spec.trial, spec.checkpoint
        if self._declined:  # smaller trials must not keep a large one waiting for ever
            self._declined.append(trial)
            return
        try:
            loaded_step, state = latest_checkpoint(self._sweep, trial, step)
            with doing("start", [trial]):
                config = make_config(self._recipe.config, spec.config)
                group = self._group_for(spec, config)
                self._packs[group].add(trial, config, spec.seed, state)
                self._residents[trial] = _Resident(spec, group, loaded_step)
                is_too_large = len(self._residents) > 1 and self._peak_bytes() > self._memory
            if is_too_large:
                self._remove(trial)
                self._declined.append(trial)
        except _NOT_A_TRIALS_FAULT:
            raise
        except Exception:  # a recipe is the user's code
            self._reports.append(Reported(trial, step, "failed", error=redacted(traceback.format_exc())))

    def _group_for(self, spec: TrialSpec, config: Any) -> Hashable:
        """Builds its pack, if it is the first of that group."""
        if self._recipe.check:
            self._recipe.check(config, on_fold(self._data, spec.fold))
        packing = self._trusted_packing(config)
        group = (spec.fold, packing.group(config, self._device)) if packing else spec.trial
        if group not in self._packs:
            data = on_fold(self._data, spec.fold)
            self._packs[group] = (
                packing.build(config, data, self._device, True) if packing else self._plain_pack(spec.fold)
            )
            self._stride = 0  # it may be far slower than the others, and a long stride would look like a stall
        return group

    def _trusted_packing(self, config: Any) -> Packing | None:
        if self._packing and not self._packing_checked:
            reason = pack_disagreement(self._recipe, self._packing, config, self._data, self._device)
            self._packing_checked = True
            if reason:
                warnings.warn(f"Training plain trials, which is slower, and not the pack: {reason}.", stacklevel=1)
                self._packing = None
        return self._packing

    def _advance_pack(self, group: Hashable, steps: int) -> None:
        pack = self._packs[group]
        try:
            with self._charged_to(self._members(group), "step"):
                trained = pack.train(steps)
            for trial, losses in trained.items():
                self._residents[trial].paths.add(pack.step_path(trial) if hasattr(pack, "step_path") else STACKED_PACK)
                self._record(trial, losses, steps)
            members = {trial: self._residents[trial] for trial in self._members(group)}
            members = {trial: resident for trial, resident in members.items() if not resident.is_repeating}
            due = [trial for trial, resident in members.items() if resident.step in resident.spec.stops]
            if due:
                with self._charged_to(due, "score"):
                    scores = pack.score(due, "validation")
                for trial, score in zip(due, scores, strict=True):
                    self._reach_stop(trial, score)
            for trial, resident in members.items():
                if trial not in due and time.monotonic() - resident.checkpointed_at > CHECKPOINT_SECONDS:
                    self._report(trial, "running")
        except _NOT_A_TRIALS_FAULT:
            raise
        except Exception:
            if len(suspects := self._members(group)) == 1:
                self._report(suspects[0], "failed", error=redacted(traceback.format_exc()))
            else:
                self._suspects.append(suspects)
                self._reports = [report for report in self._reports if report.trial not in suspects]
                self._residents = {trial: kept for trial, kept in self._residents.items() if trial not in suspects}
            del self._packs[group]

    @contextmanager
    def _charged_to(self, trials: Sequence[str], kind: Kind) -> Iterator[None]:
        start = time.monotonic()
        with doing(kind, trials):
            yield
        for trial in trials:
            self._residents[trial].device_seconds += (time.monotonic() - start) * self._devices / len(trials)

    def _record(self, trial: str, losses: Losses, steps: int) -> None:
        resident = self._residents[trial]
        if not losses:  # it has stopped early
            resident.step += steps
            return
        taken = max(map(len, losses.values()))
        # A pack may leave out the steps before a term's first.
        table = torch.stack([F.pad(one.double(), (taken - len(one), 0), value=NOT_GIVEN) for one in losses.values()])
        finite = table.isfinite()
        finite_steps = int(finite.all(0).cumprod(0).sum())
        every, first = resident.spec.log_every, resident.step + 1
        new_steps = range(max(first, resident.spec.checkpoint + 1), first + finite_steps)
        terms = dict.fromkeys(resident.unlogged, [NOT_GIVEN] * taken) | dict(zip(losses, table.tolist(), strict=True))
        for term, values in terms.items():
            for step in new_steps:
                if values[step - first] != NOT_GIVEN:
                    resident.unlogged[term] = step, values[step - first]
                if (step == 1 or step % every == 0) and term in resident.unlogged:
                    resident.unreported[term].append(resident.unlogged.pop(term))
        if finite.all():
            resident.step += steps
        else:
            resident.step += finite_steps + 1
            term = list(losses)[int(finite[:, finite_steps].int().argmin())]
            self._report(trial, "diverged", error=f"{term} is not finite at step {resident.step}")

    def _reach_stop(self, trial: str, score: Score) -> None:
        resident = self._residents[trial]
        if self._objective not in score.metrics:
            raise KeyError(f"The trial's score has {list(score.metrics)}, and not the objective {self._objective}.")
        metrics = finite_metrics(score.metrics)
        if self._objective not in metrics:
            self._report(trial, "diverged", error=f"{self._objective} is not finite at step {resident.step}")
        elif resident.step == resident.spec.stops[-1]:
            save_score(self._sweep, trial, "validation", score)
            self._report(trial, "completed", metrics)
        else:
            self._report(trial, "running", metrics)

    def _report(
        self, trial: str, state: TrialState, metrics: dict[str, float] | None = None, error: str | None = None
    ) -> None:
        resident = self._residents[trial]
        pack = self._packs[resident.group]
        if state in ("running", "completed"):
            with doing("checkpoint", [trial]):
                weights = pack.state(trial)
            save_checkpoint(self._sweep, trial, resident.step, weights, is_last=state == "completed")
            resident.checkpointed_at = time.monotonic()
        hardware = f"{self._device.type} {str(pack.dtype).removeprefix('torch.')}"
        hardware += f", {' and '.join(sorted(resident.paths))}" * bool(resident.paths)
        losses, seconds = dict(resident.unreported), round(resident.device_seconds, 4)
        self._reports.append(Reported(trial, resident.step, state, losses, metrics or {}, error, hardware, seconds))
        resident.unreported.clear()
        resident.paths.clear()
        resident.device_seconds = 0.0
        if state != "running":
            self._remove(trial)

    def _members(self, group: Hashable) -> list[str]:
        return [trial for trial, resident in self._residents.items() if resident.group == group]

    def _remove(self, trial: str) -> None:
        if resident := self._residents.pop(trial, None):
            self._packs[resident.group].remove(trial)
