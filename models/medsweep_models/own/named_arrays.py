"""A registered network of several inputs. Models embed this file, so it has no torch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


class NamedArrays:
    def __init__(self, run_network: Callable[..., np.ndarray], settings: dict[str, Any]) -> None:
        self._network, self._names = run_network, settings["names"]

    def predict(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._network(*(arrays[name] for name in self._names))
