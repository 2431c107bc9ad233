"""Which of a network's outputs is its prediction of a stay's outcome, found by trying the user's `score`."""

import torch
from torch import Tensor

from medsweep_models.own.examples import Examples
from medsweep_models.own.parts import Parts
from medsweep_models.own.scoring import score_outputs


def scored_cell(parts: Parts, examples: Examples, steps: int, channels: int) -> tuple[int, int] | None:
    """The step and channel of the one output that the objective depends on, if it has one that rises with the risk."""
    if examples.labels is None or not torch.isin(examples.labels, torch.tensor([0.0, 1.0])).all():
        return None
    # Between 0 and 1, so that they pass for probabilities as well as for log-odds.
    right = torch.where(examples.labels == 1, 0.9, 0.1)[:, None, None].expand(-1, steps, channels)
    noise = 0.1 + 0.8 * torch.rand(right.shape, generator=torch.Generator().manual_seed(0))

    def merit(outputs: Tensor) -> float:
        value = score_outputs(outputs, parts, examples).metrics[parts.objective.name]
        return value if parts.objective.direction == "max" else -value

    def mixed(inside: Tensor, outside: Tensor, step: int, channel: int | slice) -> Tensor:
        outputs = outside.clone()
        outputs[:, step, channel] = inside[:, step, channel]
        return outputs

    wrong = 1 - right
    try:
        worst = merit(wrong)
        cells = [
            (step, channel)
            for step in range(steps)
            if merit(mixed(right, wrong, step, slice(None))) > worst
            for channel in range(channels)
            if merit(mixed(right, wrong, step, channel)) > worst
        ]
        is_alone = len(cells) == 1 and merit(mixed(noise, wrong, *cells[0])) == merit(noise)
    except Exception:  # the user's score need not take made-up outputs
        return None
    return cells[0] if is_alone else None
