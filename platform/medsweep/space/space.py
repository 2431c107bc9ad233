"""A Ray Tune search space, with two additions: a draw for each latent channel, and conditions."""

import ast
import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from ray.tune.search.sample import (
    Categorical,
    Domain,
    Float,
    Function,
    Integer,
    LogUniform,
    Normal,
    Quantized,
    Sampler,
    Uniform,
)
from ray.tune.search.variant_generator import generate_variants, parse_spec_vars

from medsweep.space.conditions import When, applies
from medsweep.space.configs import Values, require_fields
from medsweep_datasets import InputError
from medsweep_models.source.syntax import syntax_of


@dataclass(frozen=True)
class PerChannel:
    """A draw from `domain` for each of as many channels as the setting `count` says, sorted longest first.

    Channels are interchangeable, so sorting makes `length_scale.0` mean the same in every trial.
    """

    domain: Domain
    count: str


# The name and the fields that a sweep's identity stores for each. They are ours, and must not follow Ray's.
_STORED_FORMS: dict[type, tuple[str, tuple[str, ...]]] = {
    Float: ("Float", ("lower", "upper", "sampler")),
    Integer: ("Integer", ("lower", "upper", "sampler")),
    Categorical: ("Categorical", ("categories", "sampler")),
    Function: ("Function", ("func",)),
    Uniform: ("Uniform", ()),
    LogUniform: ("LogUniform", ()),
    Normal: ("Normal", ("mean", "sd")),
    Quantized: ("Quantized", ("sampler", "q")),
    PerChannel: ("PerChannel", ("domain", "count")),
    When: ("When", ("entry", "conditions")),
}


class Space:
    def __init__(self, config_type: type, entries: Mapping[str, Any]) -> None:
        require_fields(config_type, entries)
        self._config_type = config_type
        entries = _settled(config_type, entries)
        self._description: Values = describe(entries)
        self._entries = {name: _unconditional(entry) for name, entry in entries.items()}
        require_fields(config_type, [entry.count for entry in self._entries.values() if isinstance(entry, PerChannel)])
        self.conditional = [name for name, entry in entries.items() if isinstance(entry, When)]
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
        values = {**self.fixed, **{name: value for name, value in draw.items() if self.applies(name, draw)}}
        for name, entry in self._entries.items():
            if isinstance(entry, PerChannel) and isinstance(values.get(name), Mapping):
                channels = int(values.get(entry.count) or getattr(self._config_type, entry.count))
                values[name] = sorted((values[name][str(channel)] for channel in range(channels)), reverse=True)
        return values

    def applies(self, name: str, draw: Mapping[str, Any]) -> bool:
        return name not in self.conditional or applies(name, self._description, describe(draw))

    def describe(self) -> Values:
        return self._description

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
        return max(count, getattr(self._config_type, name)) if name in self.conditional else count


def describe(value: Any) -> Any:
    """Plain JSON that is equal for equal spaces. A domain's `repr` holds an address and hides its sampler."""
    if isinstance(value, Domain | Sampler | PerChannel | When):
        return describe(_stored_form(value))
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
        return ast.unparse(syntax) if (syntax := syntax_of(value)) else inspect.getsource(value).strip()
    raise InputError(f"A space holds numbers, text, lists and Ray Tune's domains, not a {type(value).__name__}.")


def _stored_form(entry: Domain | Sampler | PerChannel | When) -> Values:
    """A user's own subclass is known only by its name and its attributes."""
    attributes = vars(entry)
    for kind, (name, fields) in _STORED_FORMS.items():
        if isinstance(entry, kind) and type(entry).__module__ == kind.__module__:
            return {"type": name, **{field: attributes[field] for field in fields if field in attributes}}
    return {"type": type(entry).__qualname__, **attributes}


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
            if _is_drawn(settled.get(other)):
                _require_drawable(name, other, wanted, settled[other])
                undecided[other] = wanted
            elif not _is_drawn(value := settled.get(other, entries.get(other, getattr(config_type, other, None)))):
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
    return entry.entry if _is_drawn(entry.entry) else Categorical([entry.entry]).uniform()


def _options(entry: Any) -> list[Any]:
    if isinstance(entry, Categorical):
        return entry.categories
    return entry.get("grid_search", []) if isinstance(entry, Mapping) else []


def _is_drawn(entry: Any) -> bool:
    if isinstance(entry, Mapping):
        return "grid_search" in entry or any(map(_is_drawn, entry.values()))
    if isinstance(entry, list | tuple):
        return any(map(_is_drawn, entry))
    return isinstance(entry, Domain | PerChannel | When)
