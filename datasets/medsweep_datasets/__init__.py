"""Raw files in, shards out."""

from typing import TYPE_CHECKING, Any

from medsweep_datasets.errors import InputError

if TYPE_CHECKING:
    from medsweep_datasets.shards.loading import Shards

__all__ = ["InputError", "Shards"]


def __getattr__(name: str) -> Any:
    if name != "Shards":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Late, so that commands which read no data do not wait for NumPy and fsspec.
    from medsweep_datasets.shards.loading import Shards

    return Shards
