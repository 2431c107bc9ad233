"""One step's two updates: the model's with the discriminator held still, then the discriminator's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

from medsweep_datasets.cardiac.patients import CLASSES
from medsweep_datasets.scans.preprocessing import PAPER_SIZE
from medsweep_models.protocols.trial import State
from medsweep_models.sdtnet import tuning
from medsweep_models.sdtnet.config import SDNetConfig, UNetConfig
from medsweep_models.sdtnet.losses import discriminator_loss
from medsweep_models.sdtnet.model import Batch, Terms, model_for
from medsweep_models.sdtnet.networks.discriminator import Discriminator
from medsweep_models.sdtnet.tuning import Rate, Step
from medsweep_models.training.adam_state import adam_state, load_adam_state
from medsweep_models.training.compiling import CHECKED_STEPS, matches_plain
from medsweep_models.training.precision import matmul_dtype
from medsweep_models.training.replicas import Replicas

# The modality's terms are left out: its batch norm magnifies each pixel that rounding takes across the threshold.
CHECKED_TERMS = ("loss", "supervised", "discriminator")
_CHECKED_RATE = 1e-4  # at a larger one, two sound steps soon part through rounding alone
_WARMED_UP = ("encoder.", "segmentor.")
TOLERANCE = {torch.float32: 1e-2, torch.bfloat16: 5e-2}


class _Learner:
    """A network with an Adam of its own."""

    def __init__(self, module: nn.Module, config: UNetConfig, device: torch.device, replicas: Replicas) -> None:
        self.module, self._warmup_steps, tuned = module.to(device), config.warmup_steps, config.tuned
        if tuned:
            tuning.channels_last(module)
        self.forward: Callable = replicas.wrap(module, has_idle_parts=bool(config.warmup_steps))
        self._weights = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
        self._adam = torch.optim.Adam(self._weights.values(), fused=tuned, capturable=tuned and device.type == "cuda")

    def descend(self, loss: Tensor, rate: Rate) -> None:
        self._adam.param_groups[0]["lr"] = rate
        loss.backward(inputs=list(self._weights.values()))
        self._adam.step()
        self._adam.zero_grad()

    def distance_from(self, state: State) -> Tensor:
        moves = [weight.detach().cpu() - state[f"weights.{name}"] for name, weight in self._weights.items()]
        return torch.nn.utils.get_total_norm(moves)

    def state(self) -> State:
        weights = {f"weights.{name}": tensor.clone() for name, tensor in self.module.state_dict().items()}
        return {**weights, **adam_state(self._adam, self._weights.items())}

    def load(self, state: State, steps: int) -> None:
        self.module.load_state_dict(unprefixed("weights", state))
        self._adam.zero_grad()
        for name, weight in self._weights.items():
            idle_steps = 0 if name.startswith(_WARMED_UP) else min(steps, self._warmup_steps)
            load_adam_state(self._adam, [(name, weight)], state, steps - idle_steps)


class Updates:
    def __init__(
        self,
        config: UNetConfig,
        seed: int,
        device: torch.device,
        replicas: Replicas,
        classes: int = len(CLASSES),
        has_heartbeats: bool = True,
        size: int = PAPER_SIZE,
    ) -> None:
        self.dtype, self._device, self._replicas = matmul_dtype(config.precision, device), device, replicas
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.model = model_for(config, classes, has_heartbeats, size)
            is_adversarial, patch = isinstance(config, SDNetConfig), config.patch(size)
            self.discriminator = Discriminator(config.base_width, patch, classes) if is_adversarial else None
        for layer in self.model.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.momentum = config.norm_momentum

        networks = {"model": self.model, "discriminator": self.discriminator}
        self._learners = {name: _Learner(net, config, device, replicas) for name, net in networks.items() if net}
        self._statistics = [buffer for buffer in self.model.buffers() if buffer.is_floating_point()]

    def step(self, batch: Batch, rate: Rate) -> Terms:
        terms, predicted = self.update_model(batch, rate)
        if predicted is not None:
            terms["discriminator"] = self.update_discriminator(batch["real_masks"], predicted, rate)
        return {name: term.detach() for name, term in terms.items()}

    def sound_step(self, speed_up: Callable[[], Step], batch: Batch, at: int) -> Step:
        """The faster step, if on every replica it gives the plain losses and size of update, from step `at`."""
        saved, faster = {name: tensor.cpu() for name, tensor in self.state().items()}, cache(speed_up)

        def outcome(make_step: Callable[[], Step]) -> Tensor:
            try:
                step = make_step()
                self.load(saved, at)  # making it may have trained
                steps = [step(batch, _CHECKED_RATE) for _ in range(CHECKED_STEPS)]
                found = [terms[name].cpu() for terms in steps for name in CHECKED_TERMS if name in terms]
                moved = [net.distance_from(unprefixed(name, saved)) for name, net in self._learners.items()]
                return torch.stack([*found, *(distance / _CHECKED_RATE for distance in moved)])
            finally:
                self.load(saved, at)

        with self._alone():
            # A graph keeps its activations' memory for good, so the plain step runs first and hands its own back.
            expected = outcome(lambda: self.step)
            torch.cuda.empty_cache()
            is_trusted = matches_plain(lambda: outcome(faster), lambda: expected, TOLERANCE[self.dtype])
        return faster() if self._replicas.all_agree(is_trusted, self._device) else self.step

    def update_model(self, batch: Batch, rate: Rate) -> tuple[Terms, Tensor | None]:
        learner = self._learners["model"]
        with self.precision():
            terms, predicted = learner.forward(batch, self.discriminator)
        learner.descend(terms["loss"], rate)
        self._replicas.average(self._statistics)
        return terms, predicted

    def update_discriminator(self, real: Tensor, predicted: Tensor, rate: Rate) -> Tensor:
        assert self.discriminator
        self.discriminator.refine_spectral_norms()
        learner = self._learners["discriminator"]
        with self.precision():
            loss = discriminator_loss(*learner.forward(torch.cat([real, predicted])).chunk(2))
        learner.descend(loss, rate)
        return loss

    def state(self) -> State:
        return {
            key: value for name, net in self._learners.items() for key, value in prefixed(name, net.state()).items()
        }

    def load(self, state: State, steps: int) -> None:
        for name, learner in self._learners.items():
            learner.load(unprefixed(name, state), steps)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Steps inside send no messages, so a replica whose compiler raises leaves none of the others waiting."""
        replicas, forwards = self._replicas, {learner: learner.forward for learner in self._learners.values()}
        self._replicas = Replicas()
        for learner in forwards:
            learner.forward = learner.module
        try:
            yield
        finally:
            self._replicas = replicas
            for learner, forward in forwards.items():
                learner.forward = forward

    def precision(self) -> torch.autocast:
        return torch.autocast(self._device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)


def prefixed(prefix: str, state: State) -> State:
    return {f"{prefix}.{name}": tensor for name, tensor in state.items()}


def unprefixed(prefix: str, state: State) -> State:
    return {name.removeprefix(f"{prefix}."): tensor for name, tensor in state.items() if name.startswith(f"{prefix}.")}
