"""A Ray Tune `Searcher` as one of ours."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from ray.tune.search import Searcher
from ray.tune.utils import flatten_dict

from medsweep.search.history import History, Result, Suggestion
from medsweep.search.searchers import Finished, NotYet
from medsweep.space.configs import Values
from medsweep.space.description import describe
from medsweep.space.goal import Goal
from medsweep.space.seeds import fingerprint
from medsweep.space.space import Space, is_drawn
from medsweep_datasets import InputError

_REFUSED = {
    "TuneBOHB": "it learns only under Tune's HyperBandForBOHB. --search gp also learns from every rung",
    "Repeater": "no configuration trains twice in a search. --confirm trains the finalists on more seeds",
}


class TuneSearch:
    """Tells the searcher of the history only when it is asked, so a resumed sweep with nothing to draw skips that."""

    def __init__(self, searcher: Searcher, space: Space, goal: Goal, history: History) -> None:
        _require_usable(searcher, space, goal)
        self._searcher, self._goal, self._history = copy.deepcopy(searcher), goal, history
        self._told = self._asked = 0
        self._suggested: tuple[str, Values] | None = None  # which no trial has taken yet
        self._ids: dict[str, str] = {}  # the searcher's own, of the trials that it waits for
        self._unknown: dict[str, Values] = {}
        # Optuna prunes a trial that ends with no result, and ranks it by its rungs. The others would ignore it.
        self._has_pruned_state = type(_layers(searcher)[-1]).__name__ == "OptunaSearch"
        domains = {name: _without_lists(domain) for name, domain in space.for_tune().items() if name in space.swept}
        try:
            accepted = self._searcher.set_search_properties(goal.objective, goal.direction, domains)
        except (ValueError, TypeError) as error:
            raise InputError(f"{searcher_name(searcher)} cannot search this space: {error}") from None
        if not accepted:
            raise InputError(f"Make {searcher_name(searcher)} without a space of its own: the sweep gives it one.")

    def proposals(self, number: int) -> Iterator[Values]:
        for event in self._history.events[self._told :]:
            self._tell_draw(event) if isinstance(event, Suggestion) else self._tell_result(event)
        self._told = len(self._history.events)
        while True:
            draw = self._suggest()
            if draw is None and not self._ids:
                return  # it waits for nothing, so a random draw stands in
            if not isinstance(draw, dict):
                raise NotYet if draw is None else Finished
            yield draw

    def _suggest(self) -> Any:
        self._reject()
        draw = self._searcher.suggest(name := f"{self._asked:08d}")
        if isinstance(draw, dict):
            self._suggested, self._asked = (name, describe(draw)), self._asked + 1
        return draw

    def _reject(self) -> None:
        if self._suggested:
            self._searcher.on_trial_complete(self._suggested[0], error=True)
        self._suggested = None

    def _tell_draw(self, event: Suggestion) -> None:
        if not self._suggested:  # an earlier driver drew it, and a seeded searcher now gives the same
            for _ in range(event.rejected + (event.draw is not None)):
                self._suggest()
        if self._suggested and self._suggested[1] == event.draw:
            self._ids[event.trial], self._suggested = self._suggested[0], None
        elif event.draw is not None:
            self._unknown[event.trial] = event.draw
        self._reject()

    def _tell_result(self, result: Result) -> None:
        objective, name = self._goal.objective, self._ids.get(result.trial)
        told = {**result.metrics, objective: self._goal.sign * result.merit, "training_iteration": result.step}
        if name and result.metrics:
            self._searcher.on_trial_result(name, told)
        if not result.is_last:
            return
        error, is_pruned = not result.metrics, result.is_pruned and self._has_pruned_state
        if self._ids.pop(result.trial, None) and name:
            self._searcher.on_trial_complete(name, result=None if error or is_pruned else told, error=error)
        elif (draw := self._unknown.pop(result.trial, None)) is not None:
            with suppress(NotImplementedError):
                self._searcher.add_evaluated_point(flatten_dict(draw), told[objective], error=error, pruned=is_pruned)


def searcher_name(search: Any) -> str:
    return search if isinstance(search, str) else type(search).__qualname__


def searcher_digest(search: Any) -> str | None:
    """Of what a Tune searcher was made with, so that two with other points or seeds are two sweeps."""
    return None if isinstance(search, str) else f"{fingerprint(_settings(search, depth=4)):032x}"[:12]


def _settings(value: Any, depth: int) -> Any:
    """The plain values in an object. A random generator counts by its seed, if it was given one."""
    if isinstance(value, Mapping):
        return {str(key): _settings(item, depth) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_settings(item, depth) for item in value]
    if isinstance(value, np.random.Generator):
        entropy = getattr(value.bit_generator.seed_seq, "entropy", None)
        return entropy if isinstance(entropy, int) and entropy < 2**64 else None
    if isinstance(value, np.random.RandomState):  # whose first word is its seed, until it is used
        words = value.get_state(legacy=False)["state"]["key"]
        is_seeded = (np.random.RandomState(words[0]).get_state(legacy=False)["state"]["key"] == words).all()
        return int(words[0]) if is_seeded else None
    with suppress(InputError, OSError):
        return describe(value)
    attributes = value.keywords if isinstance(value, partial) else getattr(value, "__dict__", {})
    return [type(value).__qualname__, _settings(attributes, depth - 1) if depth else None]


def _without_lists(entry: Any) -> Any:
    """Tune's searchers look for domains only in dicts. `Space.values` makes the lists again."""
    if isinstance(entry, list | tuple) and is_drawn(entry):
        entry = {str(place): item for place, item in enumerate(entry)}
    if isinstance(entry, Mapping) and "grid_search" not in entry:
        return {key: _without_lists(item) for key, item in entry.items()}
    return entry


def _layers(searcher: Any) -> list[Any]:
    """A wrapper, such as a `ConcurrencyLimiter`, and what it wraps."""
    return [searcher, *(_layers(inner) if isinstance(inner := getattr(searcher, "searcher", None), Searcher) else [])]


def _require_usable(searcher: Searcher, space: Space, goal: Goal) -> None:
    if not isinstance(searcher, Searcher):
        raise InputError(f"The search is gp, tpe, random or a Ray Tune Searcher, not a {searcher_name(searcher)}.")
    for layer in _layers(searcher):
        name = searcher_name(layer)
        for kind in type(layer).__mro__:
            if reason := _REFUSED.get(kind.__name__):
                raise InputError(f"{name} cannot drive a sweep: {reason}.")
        if layer.metric not in (None, "_metric", goal.objective) or layer.mode not in (None, goal.direction):
            raise InputError(
                f"{name} was made for {layer.metric} ({layer.mode}), and the sweep ranks on {goal.objective} "
                f"({goal.direction}). Make it without a metric and a mode. --require bounds a second metric."
            )
    if space.cube.has_nested_choices:
        raise InputError(f"{searcher_name(searcher)} cannot search a choice that holds a domain. gp and tpe can.")
