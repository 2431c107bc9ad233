"""Each model's settings add to those of the one before. The defaults are the paper's where it gives them."""

import math
from dataclasses import dataclass, fields
from typing import Any, Literal

from medsweep_datasets.scans.preprocessing import whole_side
from medsweep_models.segmentation.augmentation import Strength
from medsweep_models.training.precision import Precision

_RANGES = {
    "base_width": (1, 256),
    "batch_size": (2, 1024),
    "peak_rate": (1e-12, math.inf),
    "cycle_steps": (1, math.inf),
    "patience": (1, math.inf),
    "ema_decay": (0, 1),
    "norm_momentum": (1e-6, 1),
    "rotation_degrees": (0, 180),
    "patch_share": (0.1, 1),
    **dict.fromkeys(("warmup_cycles", "ramp_cycles", "teacher_cycles"), (0, math.inf)),
    "anatomy_channels": (2, 64),
    "modality_dim": (1, 1024),
    "transformer_width": (1, 256),
    **dict.fromkeys(("lambda0", "lambda1", "lambda2", "lambda3", "lambda_kl"), (0, math.inf)),
}


@dataclass(frozen=True)
class UNetConfig:
    label_fraction: float = 1.0  # of the training patients
    base_width: int = 64  # of the anatomy encoder, the segmentor and the discriminator
    batch_size: int = 8  # over all workers
    peak_rate: float = 1e-4  # the triangle's foot is a tenth of it
    cycle_steps: int = 3800  # 20 epochs of 190 steps. A sweep sets it to its first rung.
    patience: int = 3  # cycles without a better validation Dice
    ema_decay: float = 0.999
    norm_momentum: float = 0.01
    rotation_degrees: float = 90.0
    # From here to `consistency`, only the defaults are in the paper.
    augmentation: Strength = "paper"
    patch_share: float = 1.0  # of the side in the shards' plan
    supervised_loss: Literal["paper", "batch"] = "paper"
    warmup_cycles: float = 0.0  # on masks alone
    ramp_cycles: float = 0.0  # after those, in which the other losses grow to their weights
    teacher_cycles: float = 0.0  # between a teacher's labellings of the patients without masks; 0 for no teacher
    consistency: bool = False  # weak-to-strong, on unlabelled slices
    precision: Precision = "auto"
    tuned: bool = True  # channels-last, and on a GPU compilation and CUDA graphs

    def __post_init__(self) -> None:
        for name in _RANGES.keys() & {field.name for field in fields(self)}:
            (low, high), value = _RANGES[name], getattr(self, name)
            if not (low <= value <= high and math.isfinite(value)):
                limits = f"finite and at least {low}" if high == math.inf else f"between {low} and {high}"
                raise ValueError(f"{name} must be {limits}, not {value}")
        if not 0 < self.label_fraction <= 1:
            raise ValueError(f"label_fraction must be above 0 and at most 1, as 0.06 is, not {self.label_fraction}")

    @property
    def warmup_steps(self) -> int:
        return round(self.warmup_cycles * self.cycle_steps)

    @property
    def teacher_steps(self) -> int:
        return math.ceil(self.teacher_cycles * self.cycle_steps)

    def ramp(self, step: int) -> float:
        """0 in the warm-up, and then up to 1."""
        return min(1.0, max(0, step + 1 - self.warmup_steps) / max(1, self.ramp_cycles * self.cycle_steps))

    def patch(self, size: int) -> int:
        """The side of a training patch, in pixels."""
        return whole_side(self.patch_share * size)


@dataclass(frozen=True)
class SDNetConfig(UNetConfig):
    anatomy_channels: int = 8
    modality_dim: int = 8
    lambda0: float = 10.0  # supervised
    lambda1: float = 1.0  # unsupervised
    lambda2: float = 10.0  # adversarial
    lambda_kl: float = 0.1  # within the unsupervised loss
    # Whose masks the discriminator sees. "all" goes beyond the label budget, as the paper's code does.
    real_masks: Literal["labelled", "all"] = "labelled"
    soft_anatomy: bool = False  # not in the paper: the anatomy is the softmax at first, and hardens with the ramp


@dataclass(frozen=True)
class Config(SDNetConfig):
    lambda3: float = 1.0  # temporal
    transformer: Literal["paper", "identity", "warp"] = "paper"  # "identity" is the paper's, started at no change
    transformer_width: int = 16
    condition_on_pathology: bool = False  # not in the paper
    detach_target: bool = False  # the temporal loss then reaches the encoder through the earlier frame alone
    share_frames: bool = False  # the unlabelled batch is half as many frame pairs, which halves a step's cost

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.share_frames and self.batch_size % 2:
            raise ValueError(f"share_frames needs an even batch_size, not {self.batch_size}")


def quick_settings(config: type[UNetConfig]) -> dict[str, Any]:
    """For hundreds of steps on a CPU. At the paper's rate and momentum, so few steps learn next to nothing."""
    settings = {"base_width": 16, "peak_rate": 2e-3, "norm_momentum": 0.1, "rotation_degrees": 30.0}
    return settings | ({"transformer_width": 8, "share_frames": True} if issubclass(config, Config) else {})
