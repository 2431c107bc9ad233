"""The DCI estimate beside exact DCI, on DGP-VAEs of one latent size drawn from the ICU sweep's space."""

import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks.processes import on_each_core
from benchmarks.scripts.paper_size import sweep
from benchmarks.timing import new_parser, write_json
from medsweep.space.configs import make_config
from medsweep.space.space import Space
from medsweep_datasets import Shards
from medsweep_models import dgpvae, metrics
from medsweep_models.autoencoding.model import alone
from medsweep_models.dgpvae.model import new_icu_model
from medsweep_models.dgpvae.packed.pack import StackedPack
from medsweep_models.icu.concepts import concept_sample
from medsweep_models.icu.trial import IcuTrial
from medsweep_models.metrics.dci_estimate import estimated_importance

CPU = torch.device("cpu")


def trained(data: Shards, number: int, steps: int) -> IcuTrial:
    space = Space(dgpvae.Config, {**sweep.space, "latent_dim": 8})
    config = make_config(dgpvae.Config, space.values(space.random_draw(np.random.default_rng(number))))
    pack, trial = StackedPack(config, data, CPU, False), IcuTrial(new_icu_model, config, data, number, CPU)
    pack.add("only", config, number, None)
    pack.train(steps)
    trial.load(pack.state("only"))
    return trial


def score_both_ways(folder: Path, number: int, steps: int, rows: int) -> dict[str, Any]:
    data = Shards(folder)
    trial = trained(data, number, steps)
    sides = [concept_sample(data, "validation", trial.model.reach[0], rows, side, CPU) for side in (False, True)]
    (codes, factors), held_out = ((side.codes(alone(trial.model.causal_encoder()))[0], side.factors) for side in sides)
    concepts, start = sides[0].concepts, time.process_time()
    exact = metrics.dci(codes, factors, *held_out, groups=concepts)
    middle = time.process_time()
    estimate = metrics.dci_from_importance(estimated_importance(codes[None], factors)[0], concepts)
    return {
        "estimate_seconds": time.process_time() - middle,
        "exact_seconds": middle - start,
        "exact": exact.disentanglement,
        "same_rows": estimate.disentanglement,
        "as_at_a_rung": trial.score("validation").metrics["dci_estimate"],
    }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Path, help="a folder of ICU shards")
    parser.add_argument("--models", type=int, default=30)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=360)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    cases = [(options.data, number, options.steps, options.rows) for number in range(options.models)]
    results = list(on_each_core(score_both_ways, cases, options.cores))

    for name in ("same_rows", "as_at_a_rung"):
        agreement = spearmanr([(result[name], result["exact"]) for result in results]).statistic
        print(f"Spearman correlation with exact DCI, {name.replace('_', ' ')}: {agreement:.3f}")
    exact, estimate = (median(result[f"{name}_seconds"] for result in results) for name in ("exact", "estimate"))
    print(f"Median CPU time: {exact:.1f} s and {1000 * estimate:.1f} ms, {exact / estimate:,.0f}×")
    write_json(options.json, {"rows": options.rows, "steps": options.steps, "results": results})


if __name__ == "__main__":
    main()
