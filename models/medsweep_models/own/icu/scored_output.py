"""Which of a network's outputs is its prediction of the outcome, found by trying the user's code."""

import math
from contextlib import suppress

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_models.own.data.arrays import ArrayExamples
from medsweep_models.own.parts import Parts
from medsweep_models.own.scoring import score_outputs
from medsweep_models.own.seeding import CPU, seeded
from medsweep_models.own.trial import ModuleTrial

_TRIED_IN_THE_LOSS = 256  # examples


def scored_output(
    parts: Parts, data: Shards, examples: ArrayExamples, shape: torch.Size, steps: int
) -> tuple[int, list[float]] | None:
    """The step and the channels' weights of the one output that the objective depends on, if it rises with the risk.

    That output is a channel, or the difference of two classes' logits. An example's outputs have this `shape`, and are
    for so many `steps`.
    """
    if examples.labels is None or not torch.isin(examples.labels, torch.tensor([0.0, 1.0])).all():
        return None
    whole, channels = examples.rows(slice(None))._replace(inputs=None).to(CPU), shape.numel() // steps
    # Between 0 and 1, so that they pass for probabilities as well as for log-odds.
    right = torch.where(examples.labels == 1, 0.9, 0.1)[:, None, None].expand(-1, steps, channels)
    noise = torch.randint(8, 56, right.shape, generator=torch.Generator().manual_seed(0)) / 64  # which adds exactly

    def merit(outputs: Tensor) -> float:
        score = score_outputs(whole._replace(inputs=outputs.reshape(-1, *shape)), parts, data, examples)
        return score.metrics[parts.objective.name] * (1 if parts.objective.direction == "max" else -1)

    def mixed(inside: Tensor, outside: Tensor, step: int | slice, channel: int | slice) -> Tensor:
        outputs = outside.clone()
        outputs[:, step, channel] = inside[:, step, channel]
        return outputs

    wrong, every = 1 - right, slice(None)
    try:
        worst = merit(wrong)
        rising = [channel for channel in range(channels) if merit(mixed(right, wrong, every, channel)) > worst]
        cells = [(at, one) for one in rising for at in range(steps) if merit(mixed(right, wrong, at, one)) > worst]
        if len(cells) != 1:
            return None
        ((step, channel),) = cells
        if merit(mixed(noise, wrong, step, channel)) == merit(noise):
            return step, [float(place == channel) for place in range(channels)]
        shifted = noise - noise[..., [1 - channel]] if channels == 2 else noise
        if channels == 2 and merit(mixed(shifted, wrong, step, every)) == merit(noise):
            return step, [1.0 if place == channel else -1.0 for place in range(channels)]
    except Exception:  # the user's score need not take made-up outputs
        pass
    return None


@torch.no_grad()
def is_best_at(trial: ModuleTrial, examples: ArrayExamples, target: Tensor, shape: torch.Size) -> bool:
    """Whether the loss and the objective like outputs that equal the target no less than smaller or larger ones."""
    parts, model, whole = trial.parts, trial.model, examples.rows(slice(None))
    exact = target.float().nan_to_num().reshape(len(target), -1)[:, -shape.numel() :]
    exact = exact.expand(-1, shape.numel()).reshape(-1, *shape)

    def loss(outputs: Tensor) -> float:
        some = examples.rows(slice(_TRIED_IN_THE_LOSS))
        with model.network.eval().register_forward_hook(lambda *_: outputs[:_TRIED_IN_THE_LOSS].to(trial.device)):
            return model(None, some.inputs, *some.targets)["loss"].item()

    def error(outputs: Tensor) -> float:
        score = score_outputs(whole._replace(inputs=outputs).to(CPU), parts, trial.data, examples)
        return score.metrics[parts.objective.name] * (-1 if parts.objective.direction == "max" else 1)

    for cost in (loss, error):
        with suppress(Exception):  # the user's code need not take made-up outputs
            with seeded(trial.device, 0):
                own = cost(exact)
            for factor in (0.1, 0.5, 2):
                with seeded(trial.device, 0):
                    other = cost(factor * exact)
                if other < own and not math.isclose(other, own, rel_tol=1e-3, abs_tol=1e-6):
                    return False
    return True
