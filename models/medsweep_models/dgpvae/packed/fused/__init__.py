"""Triton kernels for each of `operations.py`'s parts, with the same arguments. A step is bound by memory, so they
exist to read and write each tensor fewer times. Sizes are compiled in, except the number of slots.
"""

from medsweep_models.dgpvae.packed.fused import adam, draws, gradients, likelihood, networks, outcome, recurrence
from medsweep_models.dgpvae.packed.operations import Operations

FUSED = Operations(
    example_keys=draws.example_keys,
    inputs=draws.inputs,
    standard_normal=draws.standard_normal,
    network=networks.run,
    posterior=recurrence.posterior,
    nll=likelihood.nll,
    adam_update=adam.update,
    head_nll=outcome.head_nll,
    joined_gradient=gradients.joined,
)
