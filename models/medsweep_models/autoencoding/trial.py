"""The plain trial: a readable module and PyTorch's Adam."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.autoencoding.model import NewModel
from medsweep_models.protocols.recipe import Baseline
from medsweep_models.protocols.trial import Score, State, Trial
from medsweep_models.training.adam import Adam
from medsweep_models.training.hashed_draws import example_keys, standard_normal
from medsweep_models.training.replicas import Replicas, require_even_shares


class AutoencoderTrial(ABC):
    def __init__(self, new_model: NewModel, config: Any, data: Shards, seed: int, device: torch.device) -> None:
        self.new_model, self.config, self.data, self.device = new_model, config, data, device
        self.model = new_model(config, data, seed).to(device)
        self._replicas = Replicas.current()
        self._losses = self._replicas.wrap(self.model)
        self._optimiser = Adam(self.model.parameter_groups(), config.learning_rate)
        self._seed = torch.tensor([seed], device=device)
        self._steps = 0

    @abstractmethod
    def examples(self, keys: Tensor) -> tuple[Tensor | None, ...]:
        """The training example that each key picks, which of its values count, and whatever else the model takes."""

    @abstractmethod
    def score(self, split: Split) -> Score: ...

    def step(self) -> dict[str, Tensor]:
        keys = example_keys(self._seed, torch.full_like(self._seed, self._steps), self.config.batch_size)
        keys = self._replicas.share(keys, dim=1)
        noise = standard_normal(keys, self.model.noise_channels, self.model.example_steps)[0].permute(2, 0, 1)
        x, observed, *context = self.examples(keys[0])
        terms = self._losses(x, observed, noise, *context)
        self._optimiser.zero_grad()
        torch.autograd.backward([term for name, term in terms.items() if name.endswith("loss")])
        if self.model.gradient_clip:
            terms["gradient_norm"] = nn.utils.clip_grad_norm_(self.model.parameters(), self.model.gradient_clip)
        self._optimiser.step()
        self._steps += 1
        return {name: term.detach() for name, term in terms.items()}

    def state(self) -> State:
        weights = {f"weights.{name}": weight.clone() for name, weight in self.model.state_dict().items()}
        moments = self._optimiser.state(self.model.named_parameters())
        return {"steps": torch.tensor(self._steps), **weights, **moments}

    def load(self, state: State) -> None:
        self._steps = int(state["steps"])
        self.model.load_state_dict({name: state[f"weights.{name}"] for name in self.model.state_dict()})
        self._optimiser.load(self.model.named_parameters(), state, self._steps)


def check_workers(config: Any, workers: int) -> None:
    require_even_shares(config.batch_size, workers)


def untrained_encoder(build: Callable[[Any, Shards, int, torch.device], Trial]) -> Baseline:
    def score(config: Any, data: Shards, seed: int, device: torch.device, split: Split) -> Score:
        return build(config, data, seed, device).score(split)

    return Baseline("untrained encoder", score)
