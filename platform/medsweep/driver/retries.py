import math
from collections import Counter
from collections.abc import Collection

DEATHS_ALONE = 3


class RetryPolicy:
    """Finds the trial at fault when a pack raises or a worker dies, so that it fails alone.

    Its trials are retried in packs of half the size, until one is alone. That also fixes a pack that is too large.
    """

    def __init__(self) -> None:
        self._limits: dict[str, int] = {}
        self._deaths: Counter[str] = Counter()
        self._deaths_alone: Counter[str] = Counter()

    def limit(self, trials: Collection[str]) -> float:
        """The most trials that a worker may hold, with these among them."""
        return min((self._limits.get(trial, math.inf) for trial in trials), default=math.inf)

    def raised_together(self, trials: Collection[str]) -> None:
        self._limits |= dict.fromkeys(trials, max(1, len(trials) // 2))

    def died_together(self, trials: Collection[str]) -> list[str]:
        """Returns those to give up on. A first death is taken for pre-emption."""
        self._deaths.update(trials)
        if len(trials) == 1:
            self._deaths_alone.update(trials)
        elif any(self._deaths[trial] > 1 for trial in trials):
            self.raised_together(trials)
        return [trial for trial in trials if self._deaths_alone[trial] >= DEATHS_ALONE]

    def checkpointed(self, trial: str) -> None:
        """A long trial on pre-emptible nodes may die any number of times, as long as it gets on."""
        del self._deaths[trial], self._deaths_alone[trial]
