from dataclasses import dataclass

from ray.tune.search.sample import Domain


@dataclass(frozen=True)
class PerChannel:
    """A draw from `domain` for each of as many channels as the setting `count` says, sorted longest first.

    Channels are interchangeable, so sorting makes `length_scale.0` mean the same in every trial.
    """

    domain: Domain
    count: str
