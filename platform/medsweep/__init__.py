"""Hyperparameter sweeps, from shards to a registered model."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from medsweep.comparison.declaration import Comparison, Condition
    from medsweep.search.budget import Budget
    from medsweep.search.conditions import When
    from medsweep.search.space import PerChannel
    from medsweep.sweep import Sweep

__all__ = ["Budget", "Comparison", "Condition", "PerChannel", "Sweep", "When"]

# Our users hold patient data, so no library reports home unless they ask it to. Child processes inherit this.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_MODULE_OF = {
    "Budget": "search.budget",
    "Comparison": "comparison.declaration",
    "Condition": "comparison.declaration",
    "PerChannel": "search.space",
    "Sweep": "sweep",
    "When": "search.conditions",
}


def __getattr__(name: str) -> Any:
    # Late, so that `medsweep --help` and `status` do not wait for Ray and torch.
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
