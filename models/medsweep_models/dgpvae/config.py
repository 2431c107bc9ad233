import math
from dataclasses import dataclass
from typing import ClassVar, Literal

from medsweep_models.autoencoding import limits
from medsweep_models.autoencoding.rotation import MOST_CHANNELS, RotationKind
from medsweep_models.training.precision import Precision

Kernel = Literal["cauchy", "rbf", "brownian_bridge", "free_brownian_bridge", "fractional_brownian"]


@dataclass(frozen=True)
class BaseConfig:
    """The defaults are the paper's for HiRID."""

    ENCODER: ClassVar[tuple[str, ...]] = ("latent_dim", "window", "conv_channels", "conv_width", "encoder_widths")

    beta: float = 1.0
    latent_dim: int = 8
    # In steps. Fewer scales than channels are spread evenly: four over eight give two channels each.
    length_scales: tuple[float, ...] = (20.0, 10.0, 5.0, 2.5)
    kernel: Kernel = "cauchy"
    cauchy_scale: float = 1.005
    hurst: float = 0.9
    posterior: Literal["paper", "signed"] = "paper"
    window: int | None = None  # steps in a training example; None takes the data set's
    conv_channels: int = 128
    conv_width: int = 12
    encoder_widths: tuple[int, ...] = (128,)
    decoder_widths: tuple[int, ...] = (256, 256)
    batch_size: int = 64
    learning_rate: float = 1e-3
    gradient_clip: float = 1e4
    # Settings only on ICU data.
    look_ahead = True
    sees_mask = sees_static = False
    outcome_weight = 0.0

    def __post_init__(self) -> None:
        limits.require_between(self, latent_dim=(1, 1024), batch_size=(1, 65_536), window=(2, 512))
        limits.require_between(self, conv_channels=(1, limits.MAX_WIDTH), conv_width=(1, 512))
        limits.require_positive(self, "cauchy_scale", "learning_rate", "gradient_clip")
        limits.require_weights(self, "beta")
        limits.require_widths(self, "encoder_widths", "decoder_widths")
        if not 0 < self.hurst < 1:
            raise ValueError(f"hurst must lie between 0 and 1, not {self.hurst}")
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


@dataclass(frozen=True)
class Config(BaseConfig):
    """For ICU time series."""

    ENCODER = (*BaseConfig.ENCODER, "look_ahead", "sees_mask", "sees_static", "rotation")

    skip_unobserved: bool = True
    precision: Precision = "auto"
    probe_hours: float | None = None  # how much of a stay's start the probe sees; None takes the data set's
    look_ahead: bool = True  # in training. No score or registered model ever does.
    sees_mask: bool = False
    sees_static: bool = False
    outcome_weight: float = 0.0
    rotation: RotationKind = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        limits.require_positive(self, "probe_hours")
        limits.require_weights(self, "outcome_weight")
        if self.rotation != "none" and self.latent_dim > MOST_CHANNELS:
            raise ValueError(f"a rotation takes a latent_dim of up to {MOST_CHANNELS}, not {self.latent_dim}")


@dataclass(frozen=True)
class ImageConfig(BaseConfig):
    """The defaults are the paper's for all four image sets."""

    ENCODER = (*BaseConfig.ENCODER, "front_end_channels", "downsample")

    latent_dim: int = 64
    length_scales: tuple[float, ...] = (2.0,)
    cauchy_scale: float = 1.0
    window: int = 5
    conv_channels: int = 32
    conv_width: int = 3
    encoder_widths: tuple[int, ...] = (256, 256)
    decoder_widths: tuple[int, ...] = (256, 256, 256)
    batch_size: int = 32
    front_end_channels: int = 256
    downsample: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        limits.require_between(self, front_end_channels=(1, limits.MAX_WIDTH))
