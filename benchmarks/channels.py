"""How well do registered channels recover a simulated cohort's true concepts, beside PCA with the same rotation?

Real sweeps rank on the DCI estimate and never see the truth. Their models are then scored against the true concepts of
the test patients. In the mixed cohort, every variable is a mixture of all concepts.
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
from scipy.stats import norm, ttest_rel

from benchmarks.processes import on_each_core
from benchmarks.timing import new_parser, write_json
from medsweep import Budget
from medsweep_datasets import Shards
from medsweep_datasets.icu import hirid
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.icu.simulate import CONCEPTS, simulate
from medsweep_datasets.icu.stays import load_stays
from medsweep_datasets.icu.table.prepare import prepare as prepare_table
from medsweep_datasets.shards.manifest import Split
from medsweep_models import dgpvae
from medsweep_models.autoencoding.model import Encode
from medsweep_models.icu.channels import rotated_pca
from medsweep_models.icu.raw_rows import encoding_through
from medsweep_models.metrics.dci import dci_from_importance
from medsweep_models.metrics.dci_estimate import estimated_importance
from sweeps.dgpvae_hirid import sweep

ROWS, MIXED_VARIABLES = 4000, 18
ROTATIONS = {"simulator": "sparsity", "mixed": "time_scale"}
SCALES = {"per-channel scales": sweep.space["length_scales"], "one shared scale": [tune.loguniform(1, 40)]}
CPU = torch.device("cpu")


def write_cohorts(scratch: Path, stays: int) -> None:
    simulate(scratch / "raw", stays)
    prepare(hirid.SOURCE, scratch / "raw", scratch / "simulator")
    concepts, random = pd.read_parquet(scratch / "raw/concepts"), np.random.default_rng(0)
    u = concepts[list(CONCEPTS)].to_numpy() @ random.standard_normal((len(CONCEPTS), MIXED_VARIABLES)) / 3
    mixed = pd.DataFrame(u + 0.3 * np.tanh(u) + 0.25 * random.standard_normal(u.shape)).add_prefix("x")
    mixed.assign(stay=concepts["patientid"], seconds=concepts["reldatetime"]).to_parquet(scratch / "mixed.parquet")
    prepare_table(scratch / "mixed.parquet", scratch / "mixed", stay="stay", time="seconds", step="5m")


def recovery(encode: Encode, data: Shards, concepts: pd.DataFrame, split: Split = "test") -> dict[str, float]:
    """The mean |correlation| when each concept is paired with its own channel, and the DCI estimate on quartiles."""
    stays = load_stays(data, split)
    each = np.split(np.arange(len(stays.values)), stays.starts[1:])
    latents = torch.cat([encode(torch.from_numpy(stays.inputs(rows))[None])[0, 0] for rows in each])
    truth = concepts.loc[[*map(int, stays.ids)], list(CONCEPTS)].to_numpy()
    strengths = abs(np.corrcoef(latents.T, truth.T)[: latents.shape[1], latents.shape[1] :])
    chosen = np.random.default_rng(0).choice(len(truth), min(ROWS, len(truth)), replace=False)
    quartiles = torch.from_numpy(np.digitize(truth[chosen], norm.ppf([0.25, 0.5, 0.75])))
    (importance,) = estimated_importance(latents[None, chosen], quartiles)
    paired = float(strengths[linear_sum_assignment(strengths, maximize=True)].mean())
    return {"correlation": paired, "dci_estimate": dci_from_importance(importance).disentanglement}


def study(scratch: Path, cohort: str, seed: int, budget: Budget) -> dict[str, Any]:
    for name in ("MEDSWEEP_STORAGE", "MLFLOW_TRACKING_URI"):  # these sweeps stay out of the user's records
        os.environ.pop(name, None)
    os.environ["MEDSWEEP_HOME"] = str(scratch / f"home-{cohort}-{seed}")
    data, rotation = Shards(scratch / cohort), ROTATIONS[cohort]
    encoders = {"rotated PCA": rotated_pca(rotation, len(CONCEPTS), data, CPU)}  # type: ignore[arg-type]
    for number, (name, scales) in enumerate(SCALES.items()):
        space = {**sweep.space, "latent_dim": len(CONCEPTS), "length_scales": scales, "rotation": rotation}
        bare = replace(sweep.recipe, readout=None, paper=None, baselines=(), figures=None)
        swept = replace(sweep, recipe=bare, space=space, presets={"full": budget})
        result = swept.run(
            data=scratch / cohort, objective="dci_estimate", seed=seed, name=f"s{number}", in_process=True
        )
        encoders[name] = encoding_through(result.load_model().predict, data)
    assert result.config
    untrained: Any = dgpvae.RECIPE.build(dgpvae.Config(**result.config), data, seed, CPU)
    encoders["untrained, rotated"] = untrained.encoder()
    concepts = (
        pd.read_parquet(scratch / "raw/concepts").sort_values(["patientid", "reldatetime"]).set_index("patientid")
    )
    return {"cohort": cohort, "scores": {name: recovery(one, data, concepts) for name, one in encoders.items()}}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    parser.add_argument("--cohorts", nargs="+", choices=ROTATIONS, default=list(ROTATIONS))
    parser.add_argument("--stays", type=int, default=1000)
    parser.add_argument("--trials", type=int, default=18)
    parser.add_argument("--steps", type=int, default=1080)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    budget = sweep.presets["quick"].overridden(trials=options.trials, steps=options.steps, seeds=0)
    with tempfile.TemporaryDirectory() as scratch:
        write_cohorts(Path(scratch), options.stays)
        cases = [(Path(scratch), cohort, seed, budget) for cohort in options.cohorts for seed in range(options.seeds)]
        results = list(on_each_core(study, cases, options.cores))
    for cohort in options.cohorts:
        seeds = [result["scores"] for result in results if result["cohort"] == cohort]
        for name, first in seeds[0].items():
            scores = {score: [seed[name][score] for seed in seeds] for score in first}
            print(cohort, name, *(f"{key} {fmean(own):.3f} ± {stdev(own):.3f}" for key, own in scores.items()))
        pairs = ([seed[name]["correlation"] for seed in seeds] for name in SCALES)
        print(f"{cohort}: a paired t-test of the two sweeps' correlations gives p = {ttest_rel(*pairs).pvalue:.2f}")
    write_json(options.json, {"studies": results})


if __name__ == "__main__":
    main()
