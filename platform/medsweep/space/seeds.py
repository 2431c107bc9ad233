"""Seeds. Confirmation has its own stream, so that its seeds are fresh, and all finalists share it."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np


def draws_seed(sweep_seed: int, space: Mapping[str, Any], warm_start: Any) -> int:
    """A changed space draws new points, and so does a sweep that builds on another."""
    return _seed(sweep_seed, 2, fingerprint([space, warm_start or None]))


def search_seed(sweep_seed: int, config: Mapping[str, Any]) -> int:
    """The same in every sweep that draws this configuration, so that a stored trial can stand for it."""
    return _seed(sweep_seed, 0, fingerprint(config))


def confirmation_seed(sweep_seed: int, seed_number: int) -> int:
    return _seed(sweep_seed, 1, seed_number)


def fold_seed(sweep_seed: int, fold: int) -> int:
    return _seed(sweep_seed, 3, fold)


def fingerprint(described: Any) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(described, sort_keys=True).encode()).digest()[:16])


def _seed(*entropy: int) -> int:
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)
