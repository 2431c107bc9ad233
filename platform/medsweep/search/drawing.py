"""From a searcher's proposals to a configuration that is valid and new."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from medsweep.search.searchers import Finished, RandomSearch, Searcher, Validate
from medsweep.space.configs import Values, WrongType
from medsweep.space.description import describe
from medsweep.space.seeds import fingerprint
from medsweep.space.space import Space
from medsweep_datasets import InputError

_MOST_PROPOSALS = 30
_TRIES_IN_A_CELL, _TRIES = 100, 2000
_MOST_LISTED = 1_000_000


@dataclass(frozen=True)
class Draw:
    config: Values
    proposal: Values | None = None  # None unless it is the searcher's
    rejected: int = 0  # of the searcher's proposals


@dataclass(frozen=True)
class Refusal:
    settings: Values  # the swept ones
    error: InputError

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in self.settings.items())
        return f"{self.error} It was drawn with {settings}." if settings else str(self.error)


class Drawer:
    """Draws again for as long as a configuration is not valid, or has been drawn before."""

    def __init__(self, space: Space, searcher: Searcher, validate: Validate, seed: int) -> None:
        self._space, self._searcher, self._validate, self._seed = space, searcher, validate, seed
        self._drawn: set[int] = set()
        self.refusals: list[Refusal] = []  # of the last call of `draw`

    def add(self, config: Values) -> None:
        self._drawn.add(fingerprint(config))

    def is_new(self, config: Values) -> bool:
        return fingerprint(config) not in self._drawn

    def draw(self, number: int) -> Draw:
        """Raises `Finished` once the space is exhausted."""
        self.refusals, tried, rejected = [], set[int](), 0
        proposals = ((draw, True) for draw in islice(self._searcher.proposals(number), _MOST_PROPOSALS))
        for draw, is_proposal in chain(proposals, ((draw, False) for draw in self._at_random(number))):
            values = describe(self._space.values(draw))
            if (key := fingerprint(values)) not in tried and (config := self._valid(values)) and self.is_new(config):
                return Draw(config, describe(draw) if is_proposal else None, rejected)
            tried.add(key)
            rejected += is_proposal
        raise Finished

    def _valid(self, values: Values) -> Values | None:
        try:
            return self._validate(values)
        except InputError as error:
            self.refusals.append(Refusal({name: values[name] for name in self._space.swept if name in values}, error))
            return None

    def _at_random(self, number: int) -> Iterator[Values]:
        """Only a list of all points shows that a space is exhausted. Where there is none, many tries must do."""
        space, rng = self._space, np.random.default_rng([self._seed, number])
        for _ in range(_TRIES_IN_A_CELL if space.swept else 1):
            yield space.random_draw(rng, cell=number)
        for _ in range(_TRIES if space.swept else 0):
            yield space.random_draw(rng)
        for point in space.cube.every_point(_MOST_LISTED):
            yield space.draw_at(point, rng)


class Sample:
    """A sweep's first random configurations, to check and to show. Raises InputError for a space that cannot work."""

    def __init__(self, space: Space, validate: Validate, seed: int) -> None:
        self._drawer, self._is_exhausted = Drawer(space, RandomSearch(), validate, seed), False
        self.configs: list[Values] = []
        self.refusals: list[Refusal] = []
        self._fatal: list[Refusal] = []

    def config(self, number: int) -> Values:
        """A space with fewer gives its configurations again."""
        while number >= len(self.configs) and not self._is_exhausted:
            try:
                self.configs.append(self._drawer.draw(len(self.configs)).config)
                self._drawer.add(self.configs[-1])
            except Finished:
                self._is_exhausted = True
            self.refusals += self._drawer.refusals
            self._fatal += [
                one for one in self._drawer.refusals if isinstance(one.error, WrongType) or not self.configs
            ]
        if self._fatal:
            raise InputError(str(self._fatal[0]))
        return self.configs[number % len(self.configs)]
