"""Do per-channel length scales recover the simulated cohort's true concepts better than one shared scale?

Both are real sweeps that rank on the DCI estimate and never see the truth. Each winner's registered model is then
scored against the true concepts of the test patients.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
import pandas as pd
import torch
from ray import tune
from scipy.optimize import linear_sum_assignment
from scipy.stats import norm

from benchmarks.timing import new_parser, write_json
from medsweep import Budget
from medsweep.workers.ray import cluster
from medsweep_datasets import Shards
from medsweep_datasets.icu import hirid
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.icu.simulate import CONCEPTS, simulate
from medsweep_datasets.icu.stays import load_stays
from medsweep_models import dgpvae, metrics
from medsweep_models.dgpvae.model import new_icu_model
from sweeps.dgpvae_hirid import sweep

STAYS, ROWS = 1000, 2000
PER_CHANNEL = {**sweep.space, "latent_dim": len(CONCEPTS)}
SPACES = {"per-channel": PER_CHANNEL, "shared": {**PER_CHANNEL, "length_scales": [tune.loguniform(1, 40)]}}


def recovery(latents: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Exact DCI on each concept's quartile, and the mean |correlation| when each is paired with its own channel."""
    strengths = abs(np.corrcoef(latents.T, truth.T)[: latents.shape[1], latents.shape[1] :])
    chosen = np.random.default_rng(0).choice(len(truth), ROWS, replace=False)
    rows = latents[chosen], np.digitize(truth[chosen], norm.ppf([0.25, 0.5, 0.75]))
    trees = metrics.dci(*rows, *rows)  # informativeness, which alone needs other rows, is not used
    paired = float(strengths[linear_sum_assignment(strengths, maximize=True)].mean())
    return {"disentanglement": trees.disentanglement, "completeness": trees.completeness, "correlation": paired}


def study(scratch: Path, budget: Budget, seeds: int) -> dict[str, list[dict[str, Any]]]:
    raw, shards = scratch / "raw", scratch / "shards"
    simulate(raw, STAYS)
    patients = list(map(int, prepare(hirid.SOURCE, raw, shards).splits["test"]))
    rows, concepts = (
        pd.read_parquet(raw / folder, filters=[("patientid", "in", patients)]).sort_values(["patientid", "reldatetime"])
        for folder in ("imputed_stage/parquet", "concepts")
    )
    rows, truth = rows.assign(stay=rows["patientid"], minute=rows["reldatetime"] / 60), concepts[list(CONCEPTS)]

    results: dict[str, list[dict[str, Any]]] = {name: [] for name in (*SPACES, "untrained")}
    for seed in range(seeds):
        for name, space in SPACES.items():
            swept = replace(sweep, space=space, presets={"full": budget})
            result = swept.run(data=shards, objective="dci_estimate", seed=seed, name=f"{name}-{seed}")
            latents, config = pd.DataFrame(result.load_model().predict(rows)).iloc[:, 2:], result.config
            results[name].append({**recovery(latents.to_numpy(), truth.to_numpy()), "config": config})
        results["untrained"].append(recovery(untrained_latents(Shards(shards), seed), truth.to_numpy()))
        print({name: found[-1] for name, found in results.items()}, flush=True)
    return results


@torch.no_grad()
def untrained_latents(data: Shards, seed: int) -> np.ndarray:
    """Of the test stays, in the order of their ids."""
    encoder = new_icu_model(dgpvae.Config(latent_dim=len(CONCEPTS)), data, seed).causal_encoder()
    stays = load_stays(data, "test")
    by_id = dict(zip(map(int, stays.ids), torch.from_numpy(stays.values).split(stays.lengths.tolist()), strict=True))
    return torch.cat([encoder(by_id[stay][None])[0] for stay in sorted(by_id)]).numpy()


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    parser.add_argument("--trials", type=int, default=18)
    parser.add_argument("--steps", type=int, default=360)
    options = parser.parse_args()
    budget = sweep.presets["quick"].overridden(trials=options.trials, steps=options.steps, seeds=0)
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("MEDSWEEP_STORAGE", "MLFLOW_TRACKING_URI"):  # these sweeps stay out of the user's records
            os.environ.pop(name, None)
        os.environ["MEDSWEEP_HOME"] = scratch
        with cluster.connection():  # once, for all the sweeps
            results = study(Path(scratch), budget, options.seeds)
    for name, found in results.items():
        scores = {score: [seed[score] for seed in found] for score in results["untrained"][0]}
        print(name, *(f"{score} {fmean(values):.3f} ± {stdev(values):.3f}" for score, values in scores.items()))
    write_json(options.json, results)


if __name__ == "__main__":
    main()
