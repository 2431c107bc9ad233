from abc import ABC, abstractmethod
from typing import Any

Progress = dict[str, Any]  # a `line` of text, and the running trials' `steps`


class Lease(ABC):
    @abstractmethod
    def acquire(self) -> bool:
        """False if another driver holds it."""

    @abstractmethod
    def renew(self, progress: Progress) -> None: ...

    @abstractmethod
    def release(self) -> None: ...

    @abstractmethod
    def holder(self) -> Progress | None:
        """Its holder's progress, or None if it is free. Raises ConnectionError if that cannot be told."""
