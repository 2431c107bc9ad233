"""A Ray Tune search space, with one addition: a draw for each latent channel."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from ray.tune.search.sample import Categorical, Domain, Integer, Sampler
from ray.tune.search.variant_generator import generate_variants, parse_spec_vars

from medsweep.search.configs import Values, require_fields
from medsweep_datasets import InputError


@dataclass(frozen=True)
class PerChannel:
    """A draw from `domain` for each of as many channels as the setting `count` says, sorted longest first.

    Channels are interchangeable, so sorting makes `length_scale.0` mean the same in every trial.
    """

    domain: Domain
    count: str


class Space:
    def __init__(self, config_type: type, entries: Mapping[str, Any]) -> None:
        per_channel = [entry for entry in entries.values() if isinstance(entry, PerChannel)]
        require_fields(config_type, [*entries, *(entry.count for entry in per_channel)])
        self._config_type = config_type
        self._entries = dict(entries)
        self.swept = [name for name, entry in entries.items() if _is_drawn(entry)]
        self.fixed = {name: entry for name, entry in entries.items() if name not in self.swept}

    def for_tune(self) -> dict[str, Any]:
        """Every searcher takes a dict of domains, so a `PerChannel` becomes one, for the most channels."""
        return {
            name: {str(channel): entry.domain for channel in range(self._most_channels(entry.count))}
            if isinstance(entry, PerChannel)
            else entry
            for name, entry in self._entries.items()
        }

    def random_draw(self, seed: int, number: int) -> Values:
        """The same for the same seed and number, with no state. Grids are walked in order, again and again."""
        space = self.for_tune()
        variants = generate_variants(space, random_state=np.random.default_rng([seed, number]))
        _, _, grids = parse_spec_vars(space)
        _, draw = next(islice(variants, number % math.prod(len(grid) for _, grid in grids), None))
        return draw

    def values(self, draw: Mapping[str, Any]) -> Values:
        """Settings for the config, from a draw of `for_tune()`."""
        values = {**self.fixed, **draw}
        for name, entry in self._entries.items():
            if isinstance(entry, PerChannel) and isinstance(values.get(name), Mapping):
                channels = int(values.get(entry.count) or getattr(self._config_type, entry.count))
                values[name] = sorted((values[name][str(channel)] for channel in range(channels)), reverse=True)
        return values

    def describe(self) -> Values:
        return describe(self._entries)

    def _most_channels(self, name: str) -> int:
        count = self._entries.get(name, getattr(self._config_type, name, None))
        if isinstance(count, Categorical):
            count = max(count.categories)
        elif isinstance(count, Integer):
            count = count.upper  # exclusive, but quantised domains can reach it
        elif isinstance(count, Mapping) and "grid_search" in count:
            count = max(count["grid_search"])
        if not isinstance(count, int) or not 1 <= count <= 1024:
            raise InputError(
                f"{name} counts channels, so it must be a whole number from 1 to 1024, or a choice of them."
            )
        return count


def describe(value: Any) -> Any:
    """Plain JSON that is equal for equal spaces. A domain's `repr` holds an address and hides its sampler."""
    if isinstance(value, Domain | Sampler | PerChannel):
        return {"type": type(value).__qualname__, **describe(vars(value))}
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [describe(item) for item in value]
    if isinstance(value, np.generic):
        return describe(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if inspect.isfunction(value):
        return inspect.getsource(value).strip()
    raise InputError(f"A space holds numbers, text, lists and Ray Tune's domains, not a {type(value).__name__}.")


def _is_drawn(entry: Any) -> bool:
    if isinstance(entry, Mapping):
        return "grid_search" in entry or any(map(_is_drawn, entry.values()))
    if isinstance(entry, list | tuple):
        return any(map(_is_drawn, entry))
    return isinstance(entry, Domain | PerChannel)
