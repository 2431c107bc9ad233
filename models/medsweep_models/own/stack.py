"""Like trials' steps, vectorised with `torch.func`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.func import functional_call, vmap

from medsweep_models.own.data.arrays import ArrayExamples
from medsweep_models.own.optimiser import weight_decay_of
from medsweep_models.own.trial import ModuleTrial
from medsweep_models.own.vmap_signature import Attribute
from medsweep_models.protocols.trial import State
from medsweep_models.training.adam_state import ADAM_MOMENTS
from medsweep_models.training.hashed_draws import example_keys
from medsweep_models.training.stacked_adam import Scales, update

# A row's parts, beside the module's untrained tensors, whose names have no spaces.
_WEIGHTS, _COUNTS, _OPTIMISER, _FLOATS = "weights and moments", "seed and steps", "rate and decay", "own floats"
_PREFIXES = ("", *(f"{moment}." for moment in ADAM_MOMENTS))


class Stack:
    """K trials' states, each a row, on which the first trial's module runs. All changes are in place, for a graph.

    A spare row holds the first trial's state at a rate of zero, so that the user's code meets only sound values.
    """

    def __init__(self, first: ModuleTrial, own: list[Attribute]) -> None:
        """It has no rows until it is resized."""
        if any(weight.dtype != torch.float32 for weight in first.trained.values()):
            raise TypeError("Only float32 weights are packed.")
        examples = first.examples("train")
        assert isinstance(examples, ArrayExamples)
        self._first, self._own, self._examples = first, own, examples
        self._untrained = [name for name in first.tensors() if name not in first.trained]
        self._spare = self._row_of(first, own)
        self._spare[_OPTIMISER] = torch.tensor([0.0, 1.0], device=first.device)
        self._rows = {name: tensor.new_empty(0, *tensor.shape) for name, tensor in self._spare.items()}
        self.terms: list[str] = []  # known after a step

    @property
    def slots(self) -> int:
        return len(self._rows[_COUNTS])

    @property
    def changed_by_training(self) -> list[Tensor]:
        return list(self._rows.values())

    def resize(self, slots: int, kept: list[int]) -> None:
        """The kept rows come first, and the rest are spare. A graph of the old rows is no longer valid."""
        sources = torch.tensor(kept, dtype=torch.int64, device=self._first.device)
        for name, spare in self._spare.items():
            self._rows[name] = torch.cat([self._rows[name][sources], spare.expand(slots - len(kept), *spare.shape)])

    def put(self, slot: int, trial: ModuleTrial, own: list[Attribute]) -> None:
        for name, tensor in self._row_of(trial, own).items():
            self._rows[name][slot] = tensor

    def vacate(self, slot: int) -> None:
        for name, tensor in self._spare.items():
            self._rows[name][slot] = tensor

    def state(self, slot: int, steps: int, device: torch.device) -> State:
        """A copy. The caller knows the row's steps without waiting for the device."""
        row = {name: self._rows[name][slot].to(device, copy=True) for name in (_WEIGHTS, *self._untrained)}
        state = {"steps": torch.tensor(steps)}
        for prefix, flat in zip(_PREFIXES, row.pop(_WEIGHTS), strict=True):
            state |= {prefix + name: part[0] for name, part in self._named(flat[None]).items()}
        return state | row

    def step(self) -> Tensor:
        """Trains every row for one step, and returns (terms, K)."""
        rows = self._rows
        (weights, first, second), (seeds, steps) = rows[_WEIGHTS].unbind(1), rows[_COUNTS].unbind(1)
        keys, tracked = example_keys(seeds, steps, self._first.config.batch_size), weights.detach().requires_grad_()
        batch, untrained = self._examples.draw(keys), {name: rows[name] for name in self._untrained}
        terms, replaced = vmap(self._terms)(self._named(tracked), untrained, rows[_FLOATS], keys, *batch)
        (gradient,) = torch.autograd.grad(terms["loss"].sum(), tracked)
        self.terms, values = list(terms), torch.stack([term.detach() for term in terms.values()])
        for name, tensor in replaced.items():
            rows[name].copy_(tensor)
        rates, decays = rows[_OPTIMISER].unbind(1)
        ones = torch.ones_like(rates)
        unclipped = Scales.of(ones, steps.add_(1), rates, clips=torch.inf * ones)
        update(weights.mul_(decays[:, None]), first, second, gradient, unclipped)
        return values

    def _row_of(self, trial: ModuleTrial, own: list[Attribute]) -> State:
        state, rate = trial.state(), trial.config.learning_rate
        flat = torch.cat([state[prefix + name].flatten() for prefix in _PREFIXES for name in trial.trained])
        numbers = {
            _COUNTS: torch.tensor([trial.seed, trial.steps]),
            _OPTIMISER: torch.tensor([rate, 1 - rate * weight_decay_of(trial.config)], dtype=torch.float32),
            _FLOATS: torch.tensor([getattr(*attribute) for attribute in own]),
        }
        row = {name: tensor.to(trial.device, non_blocking=True) for name, tensor in numbers.items()}
        return row | {_WEIGHTS: flat.view(len(_PREFIXES), -1), **{name: state[name] for name in self._untrained}}

    def _terms(self, weights: State, untrained: State, floats: Tensor, keys: Tensor, *batch: Tensor) -> tuple:
        """With the buffers that the module has replaced."""
        tensors = weights | untrained
        with _lent(self._own, floats.unbind()):
            terms = functional_call(self._first.model.train(), tensors, (keys[0], *batch))
        return terms, {
            name: tensors[name].detach().clone() for name, old in untrained.items() if tensors[name] is not old
        }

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
