"""The worker's loop chooses its strides by the clock, which must not show in a result."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from medsweep.storage.layout import open_folder
from medsweep.workers import loop
from medsweep.workers.messages import TrialSpec
from tests import tiny

CPU, STOPS = torch.device("cpu"), [3, 10, 50]


@pytest.mark.parametrize("seconds", [1e-9, 1e9], ids=["a step in each call", "the longest strides"])
def test_strides_give_what_single_steps_give(icu_data, tmp_path, seconds):
    worker = loop.TrainingLoop(tiny.RECIPE, icu_data, "error", open_folder(tmp_path), CPU)
    rates = {"early": 0.05, "late": 0.01}
    results = [
        worker.advance([TrialSpec(name, {"rate": rate}, 1, 0, STOPS, 1)], [], seconds) for name, rate in rates.items()
    ]
    while results[-1].steps:
        results.append(worker.advance([], [], seconds))

    assert sum(result.trial_steps for result in results) == len(rates) * STOPS[-1]
    for name, rate in rates.items():
        reports = [report for result in results for report in result.reports if report.trial == name]
        plain = tiny.TinyTrial(tiny.Config(rate=rate), icu_data, 1, CPU)
        for report, stop in zip(reports, STOPS, strict=True):
            losses = [(step, plain.step()["loss"].item()) for step in range(plain.steps + 1, stop + 1)]
            assert (report.step, report.losses["loss"]) == (stop, losses)
            assert report.metrics == plain.score("validation").metrics


def test_a_term_that_starts_within_a_stride_is_logged_at_its_own_steps(icu_data, tmp_path):
    class Staged(tiny.TinyTrial):
        def step(self):
            terms = super().step()
            return {**terms, "late": float(self.steps)} if self.steps >= 47 else terms

    worker = loop.TrainingLoop(replace(tiny.RECIPE, build=Staged), icu_data, "error", open_folder(tmp_path), CPU)
    results = [worker.advance([TrialSpec("a", {}, 1, 0, [50], 1)], [], 1e9)]
    while results[-1].steps:
        results.append(worker.advance([], [], 1e9))
    (report,) = (report for result in results for report in result.reports)
    assert (len(report.losses["loss"]), report.losses["late"]) == (50, [(step, step) for step in range(47, 51)])


def test_a_trial_is_charged_for_its_own_steps_and_scores_on_each_of_its_devices(icu_data, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(loop, "time", clock)

    class Timed(tiny.TinyTrial):
        def step(self):
            clock.now += 1
            return super().step()

        def score(self, split):
            clock.now += 10
            return super().score(split)

    worker = loop.TrainingLoop(
        replace(tiny.RECIPE, build=Timed), icu_data, "error", open_folder(tmp_path), CPU, devices=2
    )
    results = [worker.advance([TrialSpec(name, {}, 1, 0, [3, 10], 1) for name in ("a", "b")], [])]
    while results[-1].steps:
        results.append(worker.advance([], []))
    charged = [(report.trial, report.device_seconds) for result in results for report in result.reports]
    assert charged == [("a", 2 * 13), ("b", 2 * 13), ("a", 2 * 17), ("b", 2 * 17)]
