import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.manifest import Split
from medsweep_models.protocols.exact import ExactScores
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.pack import Packing
from medsweep_models.protocols.pretrained import Pretrained
from medsweep_models.protocols.readout import Readout
from medsweep_models.protocols.trial import Score, Trial


@dataclass(frozen=True)
class Objective:
    """A metric that may rank trials. It must contain no swept weight, so it is never a loss.

    statistic: the metric from `Score.per_patient`, for bootstrap intervals. It is given tensors of
        (resamples, entries), of any size, and gives one of (resamples,). By default, the mean of the column with
        this name. A column that it reads and that holds only yes and no, or 1 and 0, counts as an outcome.
    compared_at: settings that move the score by themselves. They cannot be swept while it ranks.
    check: raises InputError if a configuration has no such score on the data.
    unavailable: says why a data set has no such score at all, as one without labels has no AUROC. Else None.

    If scores also hold the metric `<name>_untrained`, it is shown wherever the objective is.
    """

    name: str
    direction: Literal["max", "min"]
    statistic: Callable[[Mapping[str, Tensor]], Tensor] | None = None
    compared_at: tuple[str, ...] = ()
    check: Callable[[Any, Shards], None] | None = None
    unavailable: Callable[[Shards], str | None] | None = None

    def __post_init__(self) -> None:
        if self.direction not in ("max", "min"):
            raise InputError(f'The direction of {self.name} must be "max" or "min", not {self.direction!r}.')

    def why_not_on(self, data: Shards) -> str | None:
        return self.unavailable(data) if self.unavailable else None


@dataclass(frozen=True)
class Baseline:
    """A score that needs no training, given the winner's configuration, the data, a seed and a device."""

    name: str
    score: Callable[[Any, Shards, int, torch.device, Split], Score]
    seeded: bool = True


@dataclass(frozen=True)
class Recipe:
    """A model, as a sweep sees it.

    config: a frozen dataclass with defaults, which raises ValueError for values that make no sense.
    objectives: the first that the data allows is the default.
    build: a plain trial, from a configuration, the data, a seed and a device.
    check: raises InputError if a configuration cannot train on the data. It reads only the manifest.
    check_workers: raises InputError if its batch cannot be shared by so many devices. A recipe that has one
        uses `Replicas`. Without it, every device of `--workers` repeats the same work.
    paper: the published settings, which are confirmed beside the finalists. They may win, unless they
        differ from a setting that the sweep fixed.
    task: the fields that change the problem. They cannot be swept, and join the registered model's name.
    inference: without it, a sweep keeps the winner's weights and registers nothing.
    cycle: the field that holds the steps in a cycle of the learning rate. It defaults to the sweep's first rung,
        and every rung is a whole number of cycles.
    exact: slow scores, for the finalists alone.
    figures: Pillow images of a trained trial, by name, for each finalist. They must show no single real patient.
    examples: the same on real patients, for `--log-examples`.
    readout: heads that are fitted on the seed that is registered, and go into its model. It needs the
        `inference` that it was made for.
    rehearse: whether a worker first tries to pack and export untrained trials, to say before training what fails.
    takes_steps: whether `build` needs the keyword `steps`, a whole trial's length. Such a trial is never continued.
    pretrained: makes the keyword `pretrained` that `build` needs from the sweep's pretrained model, as `pretrained_for`
        does. The pack's `build`, the baselines and `loaded_weights` get either keyword if they name it.
    survey: for a sweep without shards, reads the recipe's own data under a configuration, and gives what stands for
        them: each split's patients, and a digest.
    loaded_weights: hashes of the weights that these configurations load from elsewhere. They count as source code.
    """

    name: str
    config: type
    objectives: tuple[Objective, ...]
    build: Callable[[Any, Shards, int, torch.device], Trial]
    check: Callable[[Any, Shards], None] | None = None
    check_workers: Callable[[Any, int], None] | None = None
    packing: Packing | None = None
    paper: Mapping[str, Any] | None = None
    task: tuple[str, ...] = ()
    baselines: tuple[Baseline, ...] = ()
    inference: Callable[[Any], Inference] | None = None
    cycle: str | None = None
    exact: ExactScores | None = None
    figures: Callable[[Any], Mapping[str, Any]] | None = None
    examples: Callable[[Any], Mapping[str, Any]] | None = None
    rehearse: bool = False
    readout: Readout | None = None
    takes_steps: bool = False
    pretrained: Callable[..., Pretrained] | None = None
    survey: Callable[[Any], Shards] | None = None
    loaded_weights: Callable[[Sequence[Any], Shards], set[str]] | None = None

    def __post_init__(self) -> None:
        if self.readout and self.readout.inference is not self.inference:
            object.__setattr__(self, "readout", None)

    def given(self, **offered: Any) -> "Recipe":
        """With the keywords that it needs filled in."""
        needed = [
            name for name, is_needed in {"steps": self.takes_steps, "pretrained": self.pretrained}.items() if is_needed
        ]

        def bound(function: Any) -> Any:
            names = inspect.signature(function).parameters
            return partial(function, **{name: offered[name] for name in needed if name in names})

        if not needed:
            return self
        return replace(
            self,
            build=bound(self.build),
            packing=self.packing and replace(self.packing, build=bound(self.packing.build)),
            baselines=tuple(replace(baseline, score=bound(baseline.score)) for baseline in self.baselines),
            loaded_weights=self.loaded_weights and bound(self.loaded_weights),
        )
