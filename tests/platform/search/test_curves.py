"""The default search on stored learning curves, through the benchmark's own replay."""

import numpy as np

from benchmarks.curves.replay import replay
from benchmarks.curves.runs import least_losses
from benchmarks.curves.tasks import RUNGS, Range, Task, load_tasks, task_names


def test_a_replay_charges_every_workers_steps():
    class Unpruned:
        drawn = 0

        def take(self):
            self.drawn += 1
            return f"{self.drawn:03d}", {"x": 1 / self.drawn}, 0

        def report(self, trial, step, loss):
            return step < RUNGS[-1]

    best = replay(Task("line", {"x": Range(0, 1, False)}, lambda settings, step: settings[:, 0]), Unpruned(), 450)
    assert best[[199, 200, 399, 400, 450]].tolist() == [np.inf, 1 / 4, 1 / 4, 1 / 8, 1 / 8]


def test_the_default_beats_random_search_and_a_warm_start_beats_that(real_data):
    folder = real_data("learning_curves")

    def regret(method):
        names, tasks = task_names(folder, "tuning"), load_tasks(folder)
        return np.mean([tasks[name].regret(least_losses(folder, method, name, 0, 600)) for name in names], 0)

    cold, warm = regret("gp+delayed"), regret("gp+delayed+related")
    assert cold[-1] < min(regret("random+stopping")[-1], regret("optuna")[-1])
    assert warm[300] < cold[300] / 2
