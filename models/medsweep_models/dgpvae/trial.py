"""The plain trial: the readable module and PyTorch's Adam, in float32. The pack is tested against it."""

import torch
from torch import Tensor, nn

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.adam_state import adam_state, load_adam_state
from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.draws import example_keys, standard_normal
from medsweep_models.dgpvae.model import DGPVAE
from medsweep_models.dgpvae.mortality import mortality_scores
from medsweep_models.dgpvae.windows import training_windows
from medsweep_models.protocols.trial import Score, State
from medsweep_models.replicas import Replicas


class PlainTrial:
    def __init__(self, config: Config, data: Shards, seed: int, device: torch.device) -> None:
        self.config, self.data, self.device = config, data, device
        self.windows = training_windows(config, data, device)
        self.model = DGPVAE(config, self.windows.variables, self.windows.window, seed).to(device)
        self._replicas = Replicas.current()
        self._losses = self._replicas.wrap(self.model)
        self._optimiser = torch.optim.Adam(self.model.parameters(), config.learning_rate)
        self._seed = torch.tensor([seed], device=device)
        self._steps = 0

    def step(self) -> dict[str, Tensor]:
        keys = example_keys(self._seed, torch.full_like(self._seed, self._steps), self.config.batch_size)
        keys = self._replicas.share(keys, dim=1)
        noise = standard_normal(keys, self.config.latent_dim, self.windows.window)[0].permute(2, 0, 1)
        terms = self._losses(*self.windows.draw(keys[0]), noise)
        self._optimiser.zero_grad()
        terms["loss"].backward()
        terms["gradient_norm"] = nn.utils.clip_grad_norm_(self.model.parameters(), self.config.gradient_clip)
        self._optimiser.step()
        self._steps += 1
        return {name: term.detach() for name, term in terms.items()}

    def score(self, split: Split) -> Score:
        (score,) = mortality_scores(lambda x: self.model.encoder(x)[None], self.config, self.data, split, self.device)
        return score

    def state(self) -> State:
        weights = {f"weights.{name}": weight.clone() for name, weight in self.model.state_dict().items()}
        moments = adam_state(self._optimiser, self.model.named_parameters())
        return {"steps": torch.tensor(self._steps), **weights, **moments}

    def load(self, state: State) -> None:
        self._steps = int(state["steps"])
        self.model.load_state_dict({name: state[f"weights.{name}"] for name in self.model.state_dict()})
        load_adam_state(self._optimiser, self.model.named_parameters(), state, self._steps)
