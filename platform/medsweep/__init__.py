"""Hyperparameter sweeps, from shards to a registered model."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from medsweep.garbage import without_collections

if TYPE_CHECKING:
    from medsweep.api.comparison import Comparison
    from medsweep.api.results import SweepResult, load
    from medsweep.api.sweep import Sweep
    from medsweep.comparison.spec import Condition
    from medsweep.errors import SweepError
    from medsweep.space.budget import Budget
    from medsweep.space.conditions import When
    from medsweep.space.per_channel import PerChannel

__all__ = ["Budget", "Comparison", "Condition", "PerChannel", "Sweep", "SweepError", "SweepResult", "When", "load"]

# Our users hold patient data, so no library reports home unless they ask it to. Child processes inherit this.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("DVC_NO_ANALYTICS", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_MODULE_OF = {
    "Budget": "space.budget",
    "Comparison": "api.comparison",
    "Condition": "comparison.spec",
    "PerChannel": "space.per_channel",
    "Sweep": "api.sweep",
    "SweepError": "errors",
    "SweepResult": "api.results",
    "When": "space.conditions",
    "load": "api.results",
}


def __getattr__(name: str) -> Any:
    # Late, so that `medsweep --help` and `status` do not wait for Ray and torch.
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with without_collections():
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return globals()[name]
