"""The plain trial: the user's module and PyTorch's AdamW."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import grid_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.causal import Network, causal
from medsweep_models.own.examples import Examples, load_examples
from medsweep_models.own.noise import KeyedNoise, seeded
from medsweep_models.own.parts import Parts
from medsweep_models.own.scoring import score_of
from medsweep_models.protocols.trial import Score, State
from medsweep_models.training.adam_state import adam_state, load_adam_state
from medsweep_models.training.hashed_draws import example_keys
from medsweep_models.training.replicas import Replicas


class WithLoss(nn.Module):
    """A module whose `forward` is the loss, so that `torch.func` reaches whichever methods the loss calls."""

    def __init__(self, parts: Parts, config: Any, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.config, self.loss = config, parts.loss
        self.network = parts.network(config, shape)

    def forward(self, noise_key: Tensor, *batch: Tensor) -> dict[str, Tensor]:
        with KeyedNoise(noise_key):
            given = self.loss(self.network, self.config, *batch)
        terms = dict(given) if isinstance(given, Mapping) else {"loss": given}
        if "loss" not in terms or not all(isinstance(term, Tensor) and not term.ndim for term in terms.values()):
            raise InputError('`loss` must give a tensor of one number, or a dict of such that has the key "loss".')
        return terms


class ModuleTrial:
    def __init__(self, parts: Parts, config: Any, data: Shards, seed: int, device: torch.device) -> None:
        self.config = copy.copy(config)  # a pack lends it tensors
        self.parts, self.data, self.seed, self.device, self.steps = parts, data, seed, device, 0
        with seeded(device, seed):
            self.model = WithLoss(parts, self.config, self.examples("train").shape).to(device)
        self.trained = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        self.weight_decay = getattr(config, "weight_decay", 0.0)
        self._optimiser = torch.optim.AdamW(self.trained.values(), config.learning_rate, weight_decay=self.weight_decay)
        self._replicas = Replicas.current()

    def examples(self, split: Split) -> Examples:
        return self.data.cached(load_examples, self.parts.examples, split, self.device)

    def step(self) -> dict[str, Tensor]:
        seed, steps = torch.tensor([[self.seed], [self.steps]], device=self.device)
        keys = self._replicas.share(example_keys(seed, steps, self.config.batch_size)[0])
        weights = list(self.trained.values())
        with seeded(self.device, self.seed, self.steps, self._replicas.rank):
            terms = self.model.train()(keys[0], *self.examples("train").draw(keys))
        # A weight that this step did not use gets zeros, so that all ranks and Adam's counts keep in step.
        gradients = [part.contiguous() for part in torch.autograd.grad(terms["loss"], weights, materialize_grads=True)]
        self._replicas.average(gradients)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        self._optimiser.step()
        self.steps += 1
        return {name: term.detach() for name, term in terms.items()}

    def score(self, split: Split) -> Score:
        with seeded(self.device, self.seed):
            return score_of(self.served_network(), self.parts, self.examples(split), self.config.batch_size)

    def served_network(self) -> Network:
        """What the registered model makes of a batch of inputs."""
        network = self.model.network.eval()
        if not self.parts.raw_units:
            return network
        return causal(network, self.examples("train").tensors[0], len(grid_of(self.data).variables))

    def state(self) -> State:
        tensors = {name: tensor.detach().clone() for name, tensor in self.tensors().items()}
        return {"steps": torch.tensor(self.steps), **tensors, **adam_state(self._optimiser, self.trained.items())}

    @torch.no_grad()
    def load(self, state: State) -> None:
        self.steps = int(state["steps"])
        for name, tensor in self.tensors().items():
            tensor.copy_(state[name])
        load_adam_state(self._optimiser, self.trained.items(), state, self.steps)

    def tensors(self) -> dict[str, Tensor]:
        return dict([*self.model.named_parameters(), *self.model.named_buffers()])
