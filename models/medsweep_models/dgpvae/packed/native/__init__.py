"""A whole step in compiled C++, for an x86 CPU. It takes a few examples at a time, so that they stay in the cache."""

from medsweep_models.dgpvae.packed.native.encoding import encoder
from medsweep_models.dgpvae.packed.native.library import is_available
from medsweep_models.dgpvae.packed.native.stepping import NativeStep
from medsweep_models.dgpvae.packed.steppers import FastPath

COMPILED_STEP = FastPath("compiled C++", NativeStep, encoder)

__all__ = ["COMPILED_STEP", "is_available"]
