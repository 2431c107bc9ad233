from dataclasses import replace

import torch

from medsweep.storage.layout import open_folder
from medsweep.workers.devices import Placement
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import Worker, WorkerContext
from tests import tiny


def test_a_worker_trains_scores_and_runs_jobs_without_tf32(icu_data, tmp_path, monkeypatch):
    """Or a GPU's scores would not be those of the exported model."""
    cudnn, seen = torch.backends.cudnn, {}

    class Watched(tiny.TinyTrial):
        def step(self):
            seen["step"] = cudnn.allow_tf32
            return super().step()

        def score(self, split):
            seen["score"] = cudnn.allow_tf32
            return super().score(split)

    monkeypatch.setattr(cudnn, "allow_tf32", True)  # PyTorch's default
    recipe = replace(tiny.RECIPE, build=Watched)
    worker = Worker(WorkerContext(recipe, icu_data, recipe.objectives[0], open_folder(tmp_path), "cpu", Placement(1)))
    worker.start()
    worker.advance([TrialSpec("t", {}, 0, 0, [1], 1)], [], 1.0)
    seen["job"] = worker.run(lambda context: cudnn.allow_tf32)
    assert seen == {"step": False, "score": False, "job": False}
    assert cudnn.allow_tf32
