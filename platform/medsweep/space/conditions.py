"""Settings that apply only for some values of others."""

from collections.abc import Mapping
from typing import Any


class When:
    """An entry of a space that is drawn only if each named setting has that value, or one in that list.

    `When(tune.uniform(0, 1), optimiser="sgd")`. Where it does not apply, the config keeps its default.
    """

    def __init__(self, entry: Any, /, **conditions: Any) -> None:
        self.entry = entry
        self.conditions = {name: given if isinstance(given, list) else [given] for name, given in conditions.items()}


def conditions_of(entry: Any) -> dict[str, list[Any]]:
    """Of an entry as a space describes it."""
    return entry["conditions"] if isinstance(entry, Mapping) and entry.get("type") == "When" else {}


def applies(name: str, space: Mapping[str, Any], values: Mapping[str, Any]) -> bool:
    """In a described space. A condition on a setting that does not itself apply is not met."""
    conditions = conditions_of(space.get(name)).items()
    return all(applies(other, space, values) and values.get(other) in options for other, options in conditions)
