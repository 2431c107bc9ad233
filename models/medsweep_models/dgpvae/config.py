import math
from dataclasses import dataclass
from typing import Literal

from medsweep_models.precision import Precision

Kernel = Literal["cauchy", "rbf", "brownian_bridge", "free_brownian_bridge", "fractional_brownian"]

_WHOLE_NUMBER_RANGES = {
    "latent_dim": (1, 1024),
    "batch_size": (1, 65_536),
    "window": (2, 512),
    "conv_channels": (1, 8192),
    "conv_width": (1, 512),
}


@dataclass(frozen=True)
class Config:
    """The defaults are the paper's for HiRID."""

    beta: float = 1.0
    latent_dim: int = 8
    # In steps. Fewer scales than channels are spread evenly: four over eight give two channels each.
    length_scales: tuple[float, ...] = (20.0, 10.0, 5.0, 2.5)
    kernel: Kernel = "cauchy"
    cauchy_scale: float = 1.005
    hurst: float = 0.9
    posterior: Literal["paper", "signed"] = "paper"
    skip_unobserved: bool = True
    window: int | None = None  # steps in a training example; None takes the data set's
    conv_channels: int = 128
    conv_width: int = 12
    encoder_widths: tuple[int, ...] = (128,)
    decoder_widths: tuple[int, ...] = (256, 256)
    batch_size: int = 64
    learning_rate: float = 1e-3
    gradient_clip: float = 1e4
    precision: Precision = "auto"
    probe_hours: float | None = None  # how much of a stay's start the probe sees; None takes the data set's

    def __post_init__(self) -> None:
        for name, (low, high) in _WHOLE_NUMBER_RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise ValueError(f"{name} must be between {low} and {high}, not {value}")
        for name in ("cauchy_scale", "learning_rate", "gradient_clip", "probe_hours"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be positive and finite, not {value}")
        if not 0 <= self.beta < math.inf:
            raise ValueError(f"beta must be zero or more and finite, not {self.beta}")
        if not 0 < self.hurst < 1:
            raise ValueError(f"hurst must lie between 0 and 1, not {self.hurst}")
        for name in ("encoder_widths", "decoder_widths"):
            if not (widths := getattr(self, name)) or not all(1 <= width <= 8192 for width in widths):
                raise ValueError(f"{name} needs one or more widths between 1 and 8192, not {widths}")
        object.__setattr__(self, "length_scales", self._scale_of_each_channel())

    def _scale_of_each_channel(self) -> tuple[float, ...]:
        scales, channels = self.length_scales, self.latent_dim
        if not scales or not all(0 < scale < math.inf for scale in scales):
            raise ValueError(f"length_scales must be positive and finite, not {scales}")
        if len(scales) > channels:
            raise ValueError(
                f"there are {len(scales)} length_scales for latent_dim={channels}; "
                "give fewer scales or fix a larger latent_dim"
            )
        return tuple(float(scales[channel * len(scales) // channels]) for channel in range(channels))
