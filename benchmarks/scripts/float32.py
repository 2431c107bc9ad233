"""`paper_size` as on a CPU with no bfloat16. Setting `precision` would give its trials other seeds."""

from dataclasses import replace

import torch

from benchmarks.scripts.paper_size import sweep
from medsweep_datasets import Shards
from medsweep_models.dgpvae import Config
from medsweep_models.dgpvae.packed.pack import PACKING, StackedPack


def pack_in_float32(config: Config, data: Shards, device: torch.device, may_compile: bool) -> StackedPack:
    return StackedPack(replace(config, precision="float32"), data, device, may_compile)


if __name__ == "__main__":
    replace(sweep, recipe=replace(sweep.recipe, packing=replace(PACKING, build=pack_in_float32))).main()
