"""The plain trial: the user's module, loss and optimiser in an ordinary training loop."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.stays import KIND
from medsweep_datasets.shards.manifest import Split
from medsweep_models.own.data.arrays import ArrayExamples
from medsweep_models.own.data.batches import Batch
from medsweep_models.own.data.examples import Examples, load_examples
from medsweep_models.own.data.lazy import LazyExamples
from medsweep_models.own.hooks import refuse_ignored_hooks
from medsweep_models.own.icu.causal import causal
from medsweep_models.own.inputs import Network, call
from medsweep_models.own.noise import KeyedNoise
from medsweep_models.own.optimiser import Optimiser, Shares
from medsweep_models.own.parts import Parts, asks_for, named
from medsweep_models.own.scoring import score_of
from medsweep_models.own.seeding import seeded
from medsweep_models.protocols.pretrained import Pretrained
from medsweep_models.protocols.trial import Score, State
from medsweep_models.training.hashed_draws import example_keys
from medsweep_models.training.precision import matmul_dtype
from medsweep_models.training.replicas import Replicas


class WithLoss(nn.Module):
    """A module whose `forward` is the loss, so that `torch.func` reaches whichever methods the loss calls."""

    def __init__(self, parts: Parts, config: Any, network: nn.Module) -> None:
        super().__init__()
        self.config, self.loss, self.network = config, parts.loss, network

    def forward(self, noise_key: Tensor | None, *batch: Any) -> dict[str, Tensor]:
        with nullcontext() if noise_key is None else KeyedNoise(noise_key):
            given = self.loss(self.network, self.config, *batch)
        terms = dict(given) if isinstance(given, Mapping) else {"loss": given}
        terms |= {name: torch.tensor(term) for name, term in terms.items() if name != "loss" and type(term) is float}
        if "loss" not in terms or not all(isinstance(term, Tensor) and not term.ndim for term in terms.values()):
            raise InputError(
                f'{named("loss", self.loss)} must give a tensor of one number, or a dict of such with the key "loss".'
            )
        return terms


def new_network(parts: Parts, config: Any, examples: Examples, pretrained: Pretrained | None) -> nn.Module:
    if asks_for(parts.network, "pretrained") and pretrained is None:
        raise InputError(f"{named('network', parts.network)} takes `pretrained`, so give Sweep pretrained=MODEL.")
    network = parts.network(config, examples.shape, **{"pretrained": pretrained} if pretrained else {})
    if not isinstance(network, nn.Module):
        raise InputError(f"{named('network', parts.network)} must give an nn.Module.")
    return network


def precision_of(config: Any, device: torch.device) -> torch.dtype:
    precision: Any = getattr(config, "precision", None)
    if precision == "float16":
        return torch.float16
    return matmul_dtype(precision, device) if precision in ("auto", "bfloat16") else torch.float32


class ModuleTrial:
    def __init__(
        self,
        parts: Parts,
        config: Any,
        data: Shards,
        seed: int,
        device: torch.device,
        *,
        steps: int | None = None,
        pretrained: Pretrained | None = None,
    ) -> None:
        self.config = copy.copy(config)  # a pack lends it tensors
        self.parts, self.pretrained, self.seed, self.device, self.steps = parts, pretrained, seed, device, 0
        self.data, self.dtype = pretrained.preprocessed(data) if pretrained else data, precision_of(config, device)
        self.batch_size: Any = getattr(config, "batch_size", None)
        self._own_examples: dict[Split, Examples] = {}
        self._batches: Iterator[list[Batch]] | None = None
        self._replicas, training = Replicas.current(), self.examples("train")
        self._require_a_batch_size(training)
        with seeded(device, seed):
            network = new_network(parts, self.config, training, pretrained).to(device)
            refuse_ignored_hooks(network, parts)
            if any(map(nn.parameter.is_lazy, network.parameters())):
                call(network.eval(), training.first.to(device).inputs)
            self.model = WithLoss(parts, self.config, network).train()
            self._optimiser = Optimiser(parts, self.model, config, steps, self.dtype == torch.float16, self._replicas)
        self.trained, self.why_alone = self._optimiser.trained, self._why_alone()

    def examples(self, split: Split) -> Examples:
        """Shared by a process's trials, unless they depend on the configuration."""
        arguments = self.parts.examples, split, self.device, self.parts.raw_units
        if not asks_for(self.parts.examples, "config"):
            return self.data.cached(load_examples, *arguments)
        if split not in self._own_examples:
            self._own_examples[split] = load_examples(self.data, *arguments, self.config)
        return self._own_examples[split]

    def step(self) -> dict[str, Tensor]:
        shares = self._next_batch()
        if not self.model.network.training:
            self.model.train()
        with seeded(self.device, self.seed, self.steps, self._replicas.rank):
            terms = self._optimiser.update(shares)
        self.steps += 1
        if self._optimiser.follows_scores and not self.steps % self.examples("train").epoch_steps(self.batch_size):
            score = torch.tensor(self.score("validation").metrics[self.parts.objective.name], device=self.device)
            self._replicas.average([score])
            self._optimiser.follow(score.item())
        return terms

    def score(self, split: Split) -> Score:
        with seeded(self.device, self.seed):
            score = score_of(self.served_network(), self, self.examples(split))
            if not self.parts.raw_units or self.data.manifest.kind == KIND:
                return score
            from medsweep_models.own.scans.serving import with_scan_dice  # late, so that others do without SciPy

            return with_scan_dice(score, self, split)

    def served_network(self) -> Network:
        """What the registered model makes of a batch of inputs."""
        network = partial(call, self.model.network.eval())
        if not self.parts.raw_units or self.data.manifest.kind != KIND:
            return network
        validation = self.examples("validation")
        assert isinstance(validation, ArrayExamples)
        return causal(network, validation.rows(slice(2)).inputs)

    def state(self) -> State:
        tensors = {name: tensor.detach().clone() for name, tensor in self.tensors().items()}
        return {"steps": torch.tensor(self.steps), **tensors, **self._optimiser.state()}

    def load(self, state: State) -> None:
        self.steps, self._batches = int(state["steps"]), None
        with torch.no_grad():
            for name, tensor in self.tensors().items():
                tensor.copy_(state[name])
        self._optimiser.load(state, self.steps)

    def tensors(self) -> dict[str, Tensor]:
        return dict([*self.model.named_parameters(), *self.model.named_buffers()])

    def _next_batch(self) -> Shares:
        if self._batches is None and isinstance(training := self.examples("train"), LazyExamples):
            self._batches = training.training(self.batch_size, self.seed, self.steps, self._replicas)
        if self._batches is not None:
            batches = [batch.to(self.device) for batch in next(self._batches)]
            size = sum(len(batch.patients) for batch in batches)
            return [(len(one.patients) / size, partial(self._terms, None, one.inputs, *one.targets)) for one in batches]
        assert isinstance(training, ArrayExamples)
        seed, steps = torch.tensor([[self.seed], [self.steps]], device=self.device)
        keys = self._replicas.share(example_keys(seed, steps, self.batch_size)[0])
        # Only a pack needs keyed noise, which is slower than PyTorch's own.
        return [(1, partial(self._terms, None if self.why_alone else keys[0], *training.draw(keys)))]

    def _terms(self, noise_key: Tensor | None, *batch: Any) -> dict[str, Tensor]:
        with nullcontext() if self.dtype == torch.float32 else torch.autocast(self.device.type, self.dtype):
            return self.model(noise_key, *batch)

    def _why_alone(self) -> str | None:
        """What keeps it out of a stack, whatever its network does."""
        reasons = {
            "Its examples are read batch by batch.": isinstance(self.examples("train"), LazyExamples),
            "Its examples depend on its configuration.": asks_for(self.parts.examples, "config"),
            "It has an optimiser of its own.": self.parts.optimiser is not None,
            "It trains in mixed precision.": self.dtype != torch.float32,
        }
        return " ".join(reason for reason, holds in reasons.items() if holds) or None

    def _require_a_batch_size(self, training: Examples) -> None:
        source, loader = named("examples", self.parts.examples), getattr(training, "loader", None)
        if loader is None and self.batch_size is None:
            raise InputError(f"{source} gives no DataLoader, so the config needs a batch_size.")
        if (
            loader is not None
            and None not in (loader.batch_size, self.batch_size)
            and loader.batch_size != self.batch_size
        ):
            raise InputError(
                f"{source} gave a DataLoader with batches of {loader.batch_size}, and the config's batch_size is "
                f"{self.batch_size}. Let `examples` take `config` too, or give the Dataset."
            )
