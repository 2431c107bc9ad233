"""The ICU sweep on Ray's `Tuner`."""

from contextlib import closing

import ray
import torch
from ray import tune

from benchmarks.peers import tuner
from benchmarks.peers.study import Study, conclude, plan_of, searching, train, train_to_the_end
from medsweep.workers.ray import cluster


def main() -> None:
    study = Study.from_arguments()
    share = {"gpu" if torch.cuda.is_available() else "cpu": 1 / study.per_device}

    def trainable(config: dict) -> None:
        with closing(train(study, searching(study, config["number"]))) as stops:
            for step, score in stops:
                tune.report({"step": step, "score": score})

    space = {"number": tune.grid_search(range(study.trials))}
    results = tuner.fit(tune.with_resources(trainable, share), space, plan_of(study).budget)
    reached = {result["config"]["number"]: (result["step"], result["score"]) for result in results}
    task = ray.remote(train_to_the_end).options(num_cpus=share.get("cpu", 0), num_gpus=share.get("gpu", 0))
    conclude(study, reached, lambda trials: ray.get([task.remote(study, trial) for trial in trials]))


if __name__ == "__main__":
    with cluster.connection():  # one Ray for the search and the confirmation
        main()
