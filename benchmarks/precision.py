"""What bfloat16 does to the final validation score, beside the spread over seeds. Both precisions get the same seeds.

On ICU shards this trains the paper's DGP-VAE in its pack. On cardiac shards it trains SDTNet at the size of `quick`.
"""

from statistics import fmean, stdev

import torch

from benchmarks.timing import default_device, describe_device, new_parser, write_json
from medsweep_datasets import Shards
from medsweep_datasets.icu.stays import KIND
from medsweep_models import dgpvae, sdtnet
from medsweep_models.dgpvae.packed.pack import PACKING
from medsweep_models.training.precision import Precision

PRECISIONS: tuple[Precision, ...] = ("float32", "bfloat16")


def aurocs(data: Shards, precision: Precision, seeds: int, steps: int, device: torch.device) -> list[float]:
    config, keys = dgpvae.Config(precision=precision), [str(seed) for seed in range(seeds)]
    pack = PACKING.build(config, data, device, True)
    for key in keys:
        pack.add(key, config, int(key), None)
    pack.train(steps)
    return [score.metrics["auroc"] for score in pack.score(keys, "validation")]


def dices(data: Shards, precision: Precision, seeds: int, steps: int, device: torch.device) -> list[float]:
    config = sdtnet.Config(**sdtnet.quick_settings(sdtnet.Config), cycle_steps=steps, precision=precision)
    scores = []
    for seed in range(seeds):
        trial = sdtnet.RECIPE.build(config, data, seed, device)
        for _ in range(steps):
            trial.step()
        scores.append(trial.score("validation").metrics["dice"])
    return scores


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Shards, help="a folder of shards")
    parser.add_argument("--steps", type=int, default=750)
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 129), metavar="N")
    parser.add_argument("--device", type=torch.device, default=default_device())
    options = parser.parse_args()
    final_scores = aurocs if options.data.manifest.kind == KIND else dices
    scores: dict[str, list[float]] = {
        name: final_scores(options.data, name, options.seeds, options.steps, options.device) for name in PRECISIONS
    }
    scores["paired difference"] = [half - full for full, half in zip(*scores.values(), strict=True)]
    print(f"{describe_device(options.device)}; mean ± sd over {options.seeds} seeds of {options.steps:,} steps")
    for name, values in scores.items():
        print(f"{name}: {fmean(values):.4f} ± {stdev(values):.4f}")
    write_json(options.json, scores)


if __name__ == "__main__":
    main()
