"""A Ray Tune search space, with two additions: a draw for each latent channel, and conditions."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np
from ray.tune.search.sample import Categorical, Domain, Integer, Quantized
from ray.tune.search.variant_generator import generate_variants

from medsweep.space.conditions import When, applies, conditions_of
from medsweep.space.configs import Values, require_fields
from medsweep.space.cube import Cube
from medsweep.space.description import describe
from medsweep.space.per_channel import PerChannel
from medsweep_datasets import InputError


class Space:
    """What a sweep draws or fixes. A draw has every entry, and `values` makes a config's settings of it."""

    def __init__(self, config_type: type, entries: Mapping[str, Any]) -> None:
        require_fields(config_type, entries)
        self._config_type = config_type
        entries = _settled(config_type, entries)
        self._description: Values = describe(entries)
        self._entries = {name: _unconditional(entry) for name, entry in entries.items()}
        self._per_channel = {name: entry for name, entry in self._entries.items() if isinstance(entry, PerChannel)}
        require_fields(config_type, [entry.count for entry in self._per_channel.values()])
        self._most = {name: self._most_channels(entry.count) for name, entry in self._per_channel.items()}
        self.conditional = [name for name, entry in entries.items() if isinstance(entry, When)]
        self.swept = [name for name, entry in entries.items() if is_drawn(entry)]
        self.fixed = {name: entry for name, entry in entries.items() if name not in self.swept}
        self.cube = Cube(
            {name: self._entries[name] for name in self.swept},
            {name: entries[name].conditions for name in self.conditional},
        )

    def for_tune(self) -> dict[str, Any]:
        """Tune's searchers take a dict of domains, so a `PerChannel` becomes one, for the most channels."""
        channels = {
            name: {str(channel): entry.domain for channel in range(self._most[name])}
            for name, entry in self._per_channel.items()
        }
        return _on_multiples({**self._entries, **channels})

    def draw_at(self, point: np.ndarray, rng: np.random.Generator, is_random: bool = False) -> Values:
        """The draw at a point of the cube. A random one has independent channels. `rng` draws what has no axis."""
        draw = {**self.fixed, **self.cube.entries_at(point)}
        for name, entry in self._per_channel.items():
            channels = self._channels(entry, draw)
            spread = None if is_random else self.cube.channels_at(point, name, channels)
            draw[name] = dict(
                zip(map(str, range(channels)), spread or self.cube.random_channels(name, channels, rng), strict=True)
            )
        if not self.cube.is_whole:
            with _seeded_globals(rng):
                _, draw = next(generate_variants(draw, random_state=rng))
        return draw

    def random_draw(self, rng: np.random.Generator, cell: int | None = None) -> Values:
        """`cell` counts along the space's grid, again and again."""
        return self.draw_at(self.cube.on_grid(rng.random(len(self.cube.axes)), cell), rng, is_random=True)

    def values(self, draw: Mapping[str, Any]) -> Values:
        """Settings for the config. Some of Tune's searchers leave out what is fixed, so that is put back."""
        applying = (name for name in draw if self.applies(name, draw))
        values = {**self.fixed, **{name: _with_fixed(self._entries.get(name), draw[name]) for name in applying}}
        for name, entry in self._per_channel.items():
            if isinstance(drawn := values.get(name), Mapping):
                values[name] = sorted((drawn[str(n)] for n in range(self._channels(entry, draw))), reverse=True)
        return values

    def values_like(self, config: Mapping[str, Any]) -> Values | None:
        """This space's fixed settings with a config's swept ones, or None if it could not draw those."""
        swept = {name: config.get(name) for name in self.swept if self.applies(name, config)}
        has_counts = all(
            isinstance(values := swept[name], list) and len(values) == self._channels(entry, swept)
            for name, entry in self._per_channel.items()
            if name in swept
        )
        return {**self.fixed, **swept} if has_counts and self.cube.holds(swept) else None

    def applies(self, name: str, draw: Mapping[str, Any]) -> bool:
        if name not in self.conditional:
            return True
        return applies(name, self._description, describe({n: draw[n] for n in self.swept if n in draw}))

    def describe(self) -> Values:
        return self._description

    def _channels(self, entry: PerChannel, draw: Mapping[str, Any]) -> int:
        count = draw.get(entry.count, self.fixed.get(entry.count)) if self.applies(entry.count, draw) else None
        return int(count or getattr(self._config_type, entry.count))

    def _most_channels(self, name: str) -> int:
        count = self._entries.get(name, getattr(self._config_type, name, None))
        if options := _options(count):
            count = max(options)
        elif isinstance(count, Integer):
            count = count.upper  # exclusive, but quantised domains can reach it
        if not isinstance(count, int) or not 1 <= count <= 1024:
            raise InputError(
                f"{name} counts channels, so it must be a whole number from 1 to 1024, or a choice of them."
            )
        return max(count, getattr(self._config_type, name)) if conditions_of(self._description.get(name)) else count


@contextmanager
def _seeded_globals(rng: np.random.Generator) -> Iterator[None]:
    """`tune.sample_from` functions draw from these two."""
    states, seed = (random.getstate(), np.random.get_state()), int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _on_multiples(entry: Any) -> Any:
    """Tune draws a quantised integer's multiples, where its searchers step from the lower bound."""
    if isinstance(entry, Mapping):
        return {key: _on_multiples(item) for key, item in entry.items()}
    if isinstance(entry, Integer) and isinstance(sampler := entry.get_sampler(), Quantized):
        entry = copy(entry)
        entry.lower, entry.upper = entry.lower + -entry.lower % sampler.q, entry.upper - entry.upper % sampler.q
    return entry


def _with_fixed(entry: Any, drawn: Any) -> Any:
    if isinstance(entry, list | tuple) and isinstance(drawn, Mapping):
        return [_with_fixed(item, drawn[str(n)]) if str(n) in drawn else item for n, item in enumerate(entry)]
    if isinstance(entry, Mapping) and "grid_search" not in entry and isinstance(drawn, Mapping):
        return {key: _with_fixed(item, drawn[key]) if key in drawn else item for key, item in entry.items()}
    return drawn


def _settled(config_type: type, entries: Mapping[str, Any]) -> Values:
    """Conditions on settings that are fixed, as by `--set`, are decided now. An entry that fails one is left out."""
    settled: Values = {}
    for name, entry in entries.items():
        if not isinstance(entry, When):
            settled[name] = entry
            continue
        require_fields(config_type, entry.conditions)
        undecided, can_apply = {}, True
        for other, wanted in entry.conditions.items():
            if is_drawn(settled.get(other)):
                _require_drawable(name, other, wanted, settled[other])
                undecided[other] = wanted
            elif not is_drawn(value := settled.get(other, entries.get(other, getattr(config_type, other, None)))):
                can_apply &= describe(value) in describe(wanted)
            elif list(entries).index(other) < list(entries).index(name):
                can_apply = False  # the other was itself left out
            else:
                raise InputError(f"{name} depends on {other}, so {other} must come before it in the space.")
        if can_apply:
            settled[name] = When(entry.entry, **undecided) if undecided else entry.entry
    return settled


def _require_drawable(name: str, other: str, wanted: list[Any], entry: Any) -> None:
    domain = _unconditional(entry)
    options = range(domain.lower, domain.upper + 1) if isinstance(domain, Integer) else describe(_options(domain))
    if never := [value for value in describe(wanted) if value not in options]:
        raise InputError(f"{name} applies when {other} is {never[0]!r}, which is not one of its choices in the space.")


def _unconditional(entry: Any) -> Any:
    if not isinstance(entry, When):
        return entry
    return entry.entry if is_drawn(entry.entry) else Categorical([entry.entry]).uniform()


def _options(entry: Any) -> list[Any]:
    if isinstance(entry, Categorical):
        return entry.categories
    return entry.get("grid_search", []) if isinstance(entry, Mapping) else []


def is_drawn(entry: Any) -> bool:
    if isinstance(entry, Mapping):
        return "grid_search" in entry or any(map(is_drawn, entry.values()))
    if isinstance(entry, list | tuple):
        return any(map(is_drawn, entry))
    return isinstance(entry, Domain | PerChannel | When)
