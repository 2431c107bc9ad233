import time
from collections import defaultdict
from statistics import fmean

from medsweep.journal.facts import Used
from medsweep.journal.writer import Journal
from medsweep.workers.manager import WorkerManager
from medsweep.workers.messages import StepResult

_LEAST_SECONDS = 5
_SHARE_OF_AGE = 0.02  # so that a sweep of days adds hundreds of facts, and not thousands


class UsageLog:
    """Journals the mean use of the workers' devices: at their first answer, and then ever less often."""

    def __init__(self, journal: Journal, workers: WorkerManager) -> None:
        self._journal, self._workers = journal, workers
        self._samples: dict[str, list[float]] = defaultdict(list)
        self._began = self._due = time.monotonic()

    def add(self, results: list[StepResult]) -> None:
        for result in results:
            for name, value in result.usage.items():
                self._samples[name].append(value)
        if self._samples and (now := time.monotonic()) >= self._due:
            means = {name: round(fmean(values), 1) for name, values in self._samples.items()}
            self._journal.append(Used({**means, "workers": sum(bool(slot.capacity) for slot in self._workers.slots)}))
            self._samples.clear()
            self._due = now + max(_LEAST_SECONDS, _SHARE_OF_AGE * (now - self._began))
