"""The validation Dice of one SDTNet with the paper's size and settings, after each cycle."""

import time

import torch

from benchmarks.timing import default_device, describe_device, new_parser, write_json
from medsweep_datasets import Shards
from medsweep_models.sdtnet import RECIPE, Config


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", type=Shards, help="a folder of cardiac shards")
    parser.add_argument("--label-fraction", type=float, default=1.0)
    parser.add_argument("--cycles", type=int, default=9)
    parser.add_argument("--device", type=torch.device, default=default_device())
    parser.add_argument("--width", type=int, default=Config.base_width)
    parser.add_argument("--cycle-steps", type=int, default=Config.cycle_steps)
    options = parser.parse_args()
    config = Config(label_fraction=options.label_fraction, base_width=options.width, cycle_steps=options.cycle_steps)
    start, cycles = time.perf_counter(), []
    trial = RECIPE.build(config, options.data, 0, options.device)
    print(describe_device(options.device))
    for _ in range(options.cycles):
        for _ in range(config.cycle_steps):
            trial.step()
        cycles.append({**trial.score("validation").metrics, "seconds": time.perf_counter() - start})
        print(", ".join(f"{name} {value:.4g}" for name, value in cycles[-1].items()), flush=True)
    write_json(options.json, {"cycles": cycles})


if __name__ == "__main__":
    main()
