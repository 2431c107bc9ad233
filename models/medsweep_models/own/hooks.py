"""The methods of a Lightning module that would change its training, and that a trial never calls."""

import re

from torch import nn

from medsweep_datasets import InputError
from medsweep_models.own.parts import Parts, named

_HOOKS = re.compile(
    r"configure_(callbacks|gradient_clipping|model)|optimizer_(step|zero_grad)|lr_scheduler_step|backward"
    r"|on_(fit_start|train_(batch_|epoch_)?start|train_batch_end|before_\w+|after_\w+)"
)


def refuse_ignored_hooks(network: nn.Module, parts: Parts) -> None:
    own = [kind for kind in type(network).__mro__ if "lightning" not in kind.__module__.partition(".")[0]]
    methods = {name: method for kind in reversed(own) for name, method in vars(kind).items()}
    if "configure_optimizers" in methods and not parts.optimiser:
        raise InputError(
            f"A trial would ignore {named('configure_optimizers', methods['configure_optimizers'])}. Give "
            "module_recipe `optimiser=lambda network, config, steps: network.configure_optimizers()`, and let that "
            "give an optimiser, or (optimiser, scheduler)."
        )
    if hasattr(network, "configure_optimizers") and (hook := next(filter(_HOOKS.fullmatch, methods), None)):
        raise InputError(
            f"A trial would ignore {named(hook, methods[hook])}. Move what it does into `loss` or `optimiser`."
        )
