"""A pretrained ICU network on another data set's columns. Its source is embedded, so it imports only torch."""

from typing import Any

import torch
from torch import Tensor, nn


class OnStepInputs(nn.Module):
    """Takes (N, steps, `width`), and gives `network` the columns that it knows. Column -1 is one that is lacking."""

    def __init__(self, network: nn.Module, layout: list[dict[str, Any]], width: int) -> None:
        super().__init__()
        self.network, self.width = network, width
        self.forms = [(one["has_steps"], one["dtype"]) for one in layout]
        for place, one in enumerate(layout):
            self.register_buffer(f"columns{place}", torch.tensor(one["columns"]) + 1, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.ndim != 3 or inputs.shape[2] != self.width:
            raise ValueError(
                f"The pretrained network takes (N, steps, {self.width}): the values, the mask and the static inputs, "
                f"as `cohort_at(...).inputs` gives them. It got {tuple(inputs.shape)}."
            )
        padded, taken = nn.functional.pad(inputs, (1, 0)), []
        for place, (has_steps, dtype) in enumerate(self.forms):
            own = padded.index_select(2, getattr(self, f"columns{place}")).to(getattr(torch, dtype))
            taken.append(own if has_steps else own[:, -1])
        return self.network(*taken)
