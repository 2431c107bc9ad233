"""Do the latents add to a head on the inputs, with all labels and with a few? AUROC on validation stays.

The encoder trains on all training stays with no label. Heads are fitted on three quarters of the labelled ones, and
tuned on the rest, so validation chooses nothing.
"""

from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
import torch

from benchmarks.processes import on_each_core
from benchmarks.timing import new_parser, write_json
from medsweep.space.space import Space
from medsweep_datasets import Shards
from medsweep_models import dgpvae
from medsweep_models.icu.heads.cases import case_source, cases_to_fit, cases_to_score
from medsweep_models.icu.heads.fitting import KINDS, choose_head
from medsweep_models.icu.probe import probe_steps
from medsweep_models.metrics.auroc import auroc
from sweeps.dgpvae_hirid import sweep

SETTINGS: dict[str, Any] = {"beta": 0.05, "latent_dim": 16, "posterior": "signed", "learning_rate": 0.003}
WIDTHS: dict[str, Any] = {"encoder_widths": (64,), "decoder_widths": (64,)}


def study(folder: Path, seed: int, steps: int, few: int) -> dict[str, Any]:
    data, fixed = Shards(folder), Space(dgpvae.Config, sweep.space).fixed
    trial: Any = dgpvae.RECIPE.build(dgpvae.Config(**fixed | SETTINGS | WIDTHS), data, seed, torch.device("cpu"))
    for _ in range(steps):
        trial.step()
    train, scored = (
        cases_to_fit(case_source(trial), "train"),
        cases_to_score(case_source(trial), "validation", [probe_steps(trial.config, data)]),
    )
    order, found = np.random.default_rng(seed).permutation(train.patients.max() + 1)[train.patients], {}
    for name, count in (("all labels", order.max() + 1), (f"{few} labels", few)):
        is_fitted = order < 0.75 * count
        heads = choose_head(data, train[is_fitted], train[~is_fitted & (order < count)], False).heads
        events = torch.from_numpy(scored.labels == 1)
        found[name] = {
            key: auroc(torch.from_numpy(head(scored.features)), events).item() for key, head in heads.items()
        }
    return found


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Path, help="shards with a yes or no for each stay")
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    parser.add_argument("--steps", type=int, default=1080)
    parser.add_argument("--few", type=int, default=400)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    cases = [(options.data, seed, options.steps, options.few) for seed in range(options.seeds)]
    results = list(on_each_core(study, cases, options.cores))
    for labels in results[0]:
        rows = {kind.label: [seed[labels][key] for seed in results] for key, kind in KINDS.items()}
        rows["what latents add to trees"] = [
            seed[labels]["trees_all"] - seed[labels]["trees_inputs"] for seed in results
        ]
        for name, values in rows.items():
            print(f"{labels}, {name}: {fmean(values):.3f} ± {stdev(values):.3f}")
    write_json(options.json, {"seeds": results})


if __name__ == "__main__":
    main()
