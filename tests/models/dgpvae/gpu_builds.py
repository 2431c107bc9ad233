"""Compiles a fused step's launches for real GPUs, on a machine without one. A script, since tests interpret Triton.

It prints, as JSON, what each build uses, and the kernels that no launch has reached.
"""

import json
import pkgutil
import re
import subprocess
import sys
import tempfile
from ast import literal_eval
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction

from benchmarks.random_stays import WINDOW, random_shards
from benchmarks.shipped import drawn_config
from medsweep_models.dgpvae import Config
from medsweep_models.dgpvae.packed import fused
from medsweep_models.dgpvae.packed.pack import shared_settings
from medsweep_models.dgpvae.packed.stack import Stack
from medsweep_models.icu.windows import TrainingWindows

SLOTS = 128


def builds_of(stack, architecture):
    """Each launch's kernel with its binary. Triton keeps those of each device apart, and compiles equal ones once."""
    target, run, builds = GPUTarget("cuda", architecture, 32), JITFunction.run, []
    gpu = SimpleNamespace(
        get_current_target=lambda: target, get_current_device=lambda: architecture, get_current_stream=lambda device: 0
    )
    triton.runtime.driver.set_active(gpu)

    def compile_only(kernel, *arguments, warmup, **options):
        builds.append((kernel, run(kernel, *arguments, warmup=True, **options)))

    with patch.object(JITFunction, "run", compile_only):
        stack.step(fused.FUSED)
    return builds


def usage(binary, scratch):
    (cubin := scratch / "kernel.cubin").write_bytes(binary.asm["cubin"])
    listing = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin], text=True)
    used = {name: int(amount) for name, amount in re.findall(r"\b(REG|STACK|LOCAL):(\d+)", listing)}
    return {
        "constants": repr(list(binary.src.constants.values())),
        "registers": used["REG"],
        "spilled": used["STACK"] + used["LOCAL"],
        "shared": binary.metadata.shared,
    }


def unreached(launched):
    """A kernel may also be called by another."""
    names = (module.name for module in pkgutil.walk_packages(fused.__path__, f"{fused.__name__}."))
    values = (value for name in names for value in vars(import_module(name)).values())
    left, callers = {value.fn: value for value in values if isinstance(value, JITFunction)}, list(launched)
    while callers:
        left.pop((caller := callers.pop()).fn, None)
        called = [caller.fn.__globals__.get(name) for name in caller.fn.__code__.co_names]
        callers += [kernel for kernel in called if isinstance(kernel, JITFunction) and kernel.fn in left]
    return sorted(f"{function.__module__}.{function.__name__}" for function in left)


def main(architectures, shapes):
    """A shape is None for the paper's configuration, or the settings to fix in the shipped space."""
    binaries = {}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        windows = TrainingWindows(random_shards(scratch / "shards"), WINDOW, torch.device("meta"))
        for shape in shapes:
            config = Config() if shape is None else drawn_config("dgpvae_hirid", 0, **shape)
            for dtype in (torch.bfloat16, torch.float32):
                stack = Stack(shared_settings(config), windows, SLOTS, config.latent_dim, dtype)
                for architecture in architectures:
                    for kernel, binary in builds_of(stack, architecture):
                        about = {"kernel": kernel.__name__, "sm": architecture, "dtype": str(dtype), "shape": shape}
                        binaries.setdefault(binary.hash, (kernel, binary, about))
        builds = [about | usage(binary, scratch) for _, binary, about in binaries.values()]
    print(json.dumps({"builds": builds, "unreached": unreached(kernel for kernel, *_ in binaries.values())}))


if __name__ == "__main__":
    main(*map(literal_eval, sys.argv[1:]))
