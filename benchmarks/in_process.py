"""Searching and confirming with the real coordinator, journal and training loop, on one device and with no Ray."""

import tempfile
from collections.abc import Sequence
from contextlib import closing

from medsweep.driver.coordinator import Coordinator
from medsweep.journal.facts import Drawn
from medsweep.journal.state import SweepState
from medsweep.journal.writer import Journal
from medsweep.plan.identity import identify
from medsweep.plan.plan import Plan
from medsweep.storage.layout import open_folder
from medsweep.workers.devices import local_device
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import TrialSpec


def train(plan: Plan, also: Sequence[Drawn] = (), most_steps: float = float("inf")) -> SweepState:
    """The plan's search and any confirming trials. It is cut off once its reports add up to `most_steps`."""
    device = local_device(plan.options.device)
    room = plan.options.pack or (plan.recipe.packing.size(device) if plan.recipe.packing else 1)
    with tempfile.TemporaryDirectory() as scratch, closing(Journal(open_folder(scratch), identify(plan))) as journal:
        loop = TrainingLoop(plan.recipe, plan.data, plan.objective.name, open_folder(scratch), device)
        coordinator, trials = Coordinator(plan, journal), journal.state.trials
        for drawn in also:
            coordinator.add(drawn)
        held, ended = set[str](), list[str]()
        while (held or coordinator.queued) and sum(trial.step for trial in trials.values()) < most_steps:
            admit = []
            while len(held) < room and (trial := coordinator.take()):
                held.add(trial.id)
                admit.append(TrialSpec.of(trial, plan.budget.rungs))
            judged = coordinator.judge(loop.advance(admit, ended).reports)
            ended = [trial.id for trial in judged if trial.state != "running"]
            held -= set(ended)
    return journal.state
