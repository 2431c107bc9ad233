"""A trial of any of the three models: the rate's cycles, the moving average and early stopping."""

import copy
import math
from dataclasses import replace
from functools import partial

import torch

from medsweep_datasets import Shards
from medsweep_datasets.scans.stacks import classes_of, view_of
from medsweep_datasets.shards.manifest import Split
from medsweep_models.protocols.pack import PLAIN_TRIAL
from medsweep_models.protocols.trial import Score, State
from medsweep_models.sdtnet.batches import Batches
from medsweep_models.sdtnet.config import UNetConfig
from medsweep_models.sdtnet.evaluation import evaluate, on_arrays
from medsweep_models.sdtnet.model import Terms, UNet
from medsweep_models.sdtnet.schedule import ema_decay, triangular_rate
from medsweep_models.sdtnet.settings import wrapper_settings
from medsweep_models.sdtnet.tuning import Step, fastest, float_state
from medsweep_models.sdtnet.updates import Updates, prefixed, unprefixed
from medsweep_models.segmentation.patients import has_heartbeats
from medsweep_models.segmentation.wrapper import in_batches
from medsweep_models.training.precision import without_tf32
from medsweep_models.training.replicas import Replicas


class SegmentationTrial:
    """Each cycle ends with a validation of the average. The best of those is what is scored and registered."""

    def __init__(self, config: UNetConfig, data: Shards, seed: int, device: torch.device) -> None:
        self.config, self.data, self.device = config, data, device
        self._replicas = Replicas.current()
        classes, size = len(classes_of(data)), view_of(data).size
        self._updates = Updates(config, seed, device, self._replicas, classes, has_heartbeats(data), size)
        self.dtype, model = self._updates.dtype, self._updates.model
        self._batches = Batches(model, data, seed, device, self._replicas)
        self._average, self._best = (copy.deepcopy(model).eval().requires_grad_(False) for _ in range(2))
        self.settings = wrapper_settings(model, self._batches, data)
        self._teacher = copy.deepcopy(self._average) if config.teacher_steps else None
        self._has_taught = False  # whether the batches hold the present teacher's masks
        self._averaged = float_state(self._average), float_state(model)
        self._is_to_compile = config.tuned and device.type == "cuda"
        self._update: Step = self._updates.step
        self._steps = self._best_step = 0
        self._best_dice = -math.inf
        self._best_validation: Score | None = None

    @property
    def model(self) -> UNet:
        return self._best if self._best_step else self._average

    @property
    def step_path(self) -> str:
        if self._update == self._updates.step:
            return PLAIN_TRIAL
        return "compiled CUDA graph" if self._replicas.count == 1 else "compiled trial"

    @without_tf32()
    def step(self) -> Terms:
        config = self.config
        if self._steps - self._best_step >= config.patience * config.cycle_steps:
            return {}
        rate = triangular_rate(self._steps, config.peak_rate, config.cycle_steps)
        if self._teacher and self._steps >= config.teacher_steps and not self._has_taught:
            self._teach(self._teacher)
        batch = self._batches.at(self._steps)
        if self._is_to_compile and self._steps >= config.warmup_steps:  # a graph is for one kind of batch
            speed_up = partial(fastest, self._update, self._updates.model.encoder, batch, self._replicas.count == 1)
            self._update = self._updates.sound_step(speed_up, batch, self._steps)
            self._is_to_compile = False
        terms = self._update(batch, rate)
        self._steps += 1
        torch._foreach_lerp_(*self._averaged, 1 - ema_decay(self._steps, config.ema_decay))
        if self._teacher and self._steps % config.teacher_steps == 0:
            self._teacher.load_state_dict(self._average.state_dict())
            self._has_taught = False
        if self._steps % config.cycle_steps == 0:
            self._keep_if_best()
        return terms

    def score(self, split: Split) -> Score:
        known = self._best_validation if split == "validation" else None
        score = known or evaluate(self.model, self.settings, self.data, split, self.device)
        steps = {"steps_trained": self._steps, "best_step": self._best_step or self._steps}
        return replace(score, metrics=score.metrics | steps)

    def state(self) -> State:
        copies: State = {}
        for name, model in self._copies().items():
            copies |= prefixed(name, model.state_dict())
        return {
            **self._updates.state(),
            **{name: tensor.clone() for name, tensor in copies.items()},
            "steps": torch.tensor(self._steps),
            "best_step": torch.tensor(self._best_step),
            "best_dice": torch.tensor(self._best_dice, dtype=torch.float64),
        }

    def load(self, state: State) -> None:
        self._steps, self._best_step = int(state["steps"]), int(state["best_step"])
        self._best_dice, self._best_validation = float(state["best_dice"]), None
        self._updates.load(state, self._steps)
        for name, model in self._copies().items():
            model.load_state_dict(unprefixed(name, state))
        self._batches.forget_teacher()
        self._has_taught = False

    def _copies(self) -> dict[str, UNet]:
        return {"average": self._average, "best": self._best} | ({"teacher": self._teacher} if self._teacher else {})

    def _teach(self, teacher: UNet) -> None:
        config, turn = self.config, self._steps // self.config.teacher_steps
        probabilities = partial(teacher.probabilities, ramp=config.ramp(turn * config.teacher_steps - 1))
        with self._updates.precision():
            self._batches.learn_from(partial(in_batches, on_arrays(probabilities, self.device)), turn)
        self._has_taught = True

    def _keep_if_best(self) -> None:
        score = evaluate(self._average, self.settings, self.data, "validation", self.device)
        dice = torch.tensor(score.metrics["dice"], dtype=torch.float64, device=self.device)
        self._replicas.average([dice])  # two GPUs may round differently, and must stop together
        if dice.item() > self._best_dice:
            self._best.load_state_dict(self._average.state_dict())
            self._best_dice, self._best_step, self._best_validation = dice.item(), self._steps, score
