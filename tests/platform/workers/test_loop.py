"""The worker's loop chooses its strides by the clock, which must not show in a result."""

import pytest
import torch

from medsweep.storage.layout import open_folder
from medsweep.workers import loop
from medsweep.workers.messages import TrialSpec
from tests import tiny

CPU, STOPS = torch.device("cpu"), [3, 10, 50]


@pytest.mark.parametrize("seconds", [1e-9, 1e9], ids=["a step in each turn", "the longest strides"])
def test_strides_give_what_single_steps_give(icu_data, tmp_path, seconds):
    worker = loop.TrainingLoop(tiny.RECIPE, icu_data, "error", open_folder(tmp_path), CPU)
    rates = {"early": 0.05, "late": 0.01}
    turns = [
        worker.advance([TrialSpec(name, {"rate": rate}, 1, 0, STOPS, 1)], [], seconds) for name, rate in rates.items()
    ]
    while turns[-1].steps:
        turns.append(worker.advance([], [], seconds))

    assert sum(turn.trial_steps for turn in turns) == len(rates) * STOPS[-1]
    for name, rate in rates.items():
        reports = [report for turn in turns for report in turn.reports if report.trial == name]
        plain = tiny.TinyTrial(tiny.Config(rate=rate), icu_data, 1, CPU)
        for report, stop in zip(reports, STOPS, strict=True):
            losses = [(step, plain.step()["loss"].item()) for step in range(plain.steps + 1, stop + 1)]
            assert (report.step, report.losses["loss"]) == (stop, losses)
            assert report.metrics == plain.score("validation").metrics
