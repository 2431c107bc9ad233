"""The plain trial: the readable module and PyTorch's Adam, in float32. The pack is tested against it."""

import torch
from torch import Tensor, nn

from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.draws import example_keys, standard_normal
from medsweep_models.dgpvae.model import DGPVAE
from medsweep_models.dgpvae.mortality import mortality_scores
from medsweep_models.dgpvae.windows import training_windows
from medsweep_models.protocols.trial import Score, State

ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")


class PlainTrial:
    def __init__(self, config: Config, data: Shards, seed: int, device: torch.device) -> None:
        self.config, self.data, self.device = config, data, device
        self.windows = training_windows(config, data, device)
        self.model = DGPVAE(config, self.windows.variables, self.windows.window, seed).to(device)
        self._optimiser = torch.optim.Adam(self.model.parameters(), config.learning_rate)
        self._seed = torch.tensor([seed], device=device)
        self._steps = 0

    def step(self) -> dict[str, Tensor]:
        keys = example_keys(self._seed, torch.full_like(self._seed, self._steps), self.config.batch_size)
        noise = standard_normal(keys, self.config.latent_dim, self.windows.window)[0].permute(2, 0, 1)
        terms = self.model(*self.windows.draw(keys[0]), noise)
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
        state = {"steps": torch.tensor(self._steps)}
        for name, weight in self.model.named_parameters():
            moments = self._optimiser.state.get(weight, {})
            state[f"weights.{name}"] = weight.detach().clone()
            for moment in ADAM_MOMENTS:
                state[f"{moment}.{name}"] = moments[moment].clone() if moments else torch.zeros_like(weight)
        return state

    def load(self, state: State) -> None:
        self._steps = int(state["steps"])
        self.model.load_state_dict({name: state[f"weights.{name}"] for name in self.model.state_dict()})
        for name, weight in self.model.named_parameters():
            moments = {moment: state[f"{moment}.{name}"].to(self.device, copy=True) for moment in ADAM_MOMENTS}
            self._optimiser.state[weight] = {"step": torch.tensor(float(self._steps)), **moments}
