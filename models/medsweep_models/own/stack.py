"""Like trials' steps, vectorised with `torch.func`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.func import functional_call, vmap

from medsweep_models.own.trial import ModuleTrial
from medsweep_models.own.vmap_signature import Attribute
from medsweep_models.protocols.trial import State
from medsweep_models.training.adam_state import ADAM_MOMENTS
from medsweep_models.training.hashed_draws import example_keys
from medsweep_models.training.stacked_adam import Scales, update


class Stack:
    """Copies of K trials' states, each a row. The first trial's module runs on them all."""

    def __init__(self, trials: Sequence[ModuleTrial], own_floats: Sequence[list[Attribute]]) -> None:
        self._first, self._own = trials[0], own_floats[0]
        device, trained, states = self._first.device, self._first.trained, [trial.state() for trial in trials]
        if any(weight.dtype != torch.float32 for weight in trained.values()):
            raise TypeError("Only float32 weights are packed.")

        def flat(prefix: str) -> Tensor:
            return torch.stack([torch.cat([state[prefix + name].flatten() for name in trained]) for state in states])

        self._weights, self._moments = flat(""), {moment: flat(f"{moment}.") for moment in ADAM_MOMENTS}
        untrained = self._first.tensors().keys() - trained.keys()
        self._untrained = {name: torch.stack([state[name] for state in states]) for name in untrained}
        self._floats = torch.tensor([[getattr(*attribute) for attribute in own] for own in own_floats], device=device)
        self._seeds, self._steps = torch.tensor([(trial.seed, trial.steps) for trial in trials], device=device).T
        rates = [(trial.config.learning_rate, 1 - trial.config.learning_rate * trial.weight_decay) for trial in trials]
        self._rates, self._decays = torch.tensor(rates, device=device).T

    def step(self) -> dict[str, Tensor]:
        """Each term is (K,)."""
        keys = example_keys(self._seeds, self._steps, self._first.config.batch_size)
        weights = self._weights.detach().requires_grad_()
        batch = self._first.examples("train").draw(keys)
        terms, self._untrained = vmap(self._terms)(self._named(weights), self._untrained, self._floats, keys, *batch)
        (gradient,) = torch.autograd.grad(terms["loss"].sum(), weights)
        self._steps = self._steps + 1
        ones = torch.ones_like(self._rates)
        unclipped = Scales.of(ones, self._steps, self._rates, clips=torch.inf * ones)
        first, second = self._moments.values()
        update(self._weights.mul_(self._decays[:, None]), first, second, gradient, unclipped)
        return {name: term.detach() for name, term in terms.items()}

    def states(self) -> list[State]:
        stacked = {"steps": self._steps, **self._named(self._weights), **self._untrained}
        for moment, flat in self._moments.items():
            stacked |= {f"{moment}.{name}": tensor for name, tensor in self._named(flat).items()}
        return [{name: tensor[row] for name, tensor in stacked.items()} for row in range(len(self._steps))]

    def _terms(self, weights: State, untrained: State, floats: Tensor, keys: Tensor, *batch: Tensor) -> tuple:
        tensors = weights | untrained
        with _lent(self._own, floats.unbind()):
            terms = functional_call(self._first.model.train(), tensors, (keys[0], *batch))
        return terms, {name: tensors[name].detach() for name in untrained}  # a module may replace its buffers

    def _named(self, flat: Tensor) -> State:
        trained = self._first.trained
        parts = flat.split([weight.numel() for weight in trained.values()], dim=1)
        return {name: part.view(len(flat), *trained[name].shape) for name, part in zip(trained, parts, strict=True)}


@contextmanager
def _lent(attributes: list[Attribute], values: Sequence[Tensor]) -> Iterator[None]:
    def put(values: Sequence[object]) -> None:
        for (holder, name), value in zip(attributes, values, strict=True):
            object.__setattr__(holder, name, value)  # a config is frozen

    before = [getattr(*attribute) for attribute in attributes]
    put(values)
    try:
        yield
    finally:
        put(before)
