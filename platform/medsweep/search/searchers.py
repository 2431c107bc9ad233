"""Where configurations come from."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from medsweep.search.history import History
from medsweep.space.configs import Values
from medsweep.space.goal import Goal
from medsweep.space.space import Space

SEARCHES = ("gp", "tpe", "random")

Validate = Callable[[Values], Values]  # from settings to a whole configuration; raises InputError


class Searcher(Protocol):
    def proposals(self, number: int) -> Iterator[Values]:
        """Draws for the trial with this number, each in case the one before is a repeat or is not valid.

        Random ones follow when it has no more. It may raise `NotYet` or `Finished`.
        """


class NotYet(Exception):
    """The searcher waits for a running trial."""


class Finished(Exception):
    """There is no other configuration to try."""


class RandomSearch:
    def proposals(self, number: int) -> Iterator[Values]:
        return iter(())


def new_searcher(search: Any, space: Space, goal: Goal, history: History, seed: int, validate: Validate) -> Searcher:
    """`search` is a name, or a Ray Tune searcher. Each is imported late, with its library."""
    if not isinstance(search, str) and space.swept:
        from medsweep.search.tune_searcher import TuneSearch

        return TuneSearch(search, space, goal, history)
    if search == "random" or len(space.cube.axes) == len(space.cube.grid):
        return RandomSearch()
    if search == "tpe":
        from medsweep.search.tpe import TPESearch

        return TPESearch(space, history, seed)
    from medsweep.search.gp import GPSearch

    return GPSearch(space, history, seed, validate)
