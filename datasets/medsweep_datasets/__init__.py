"""Raw files in, shards out."""

from medsweep_datasets.errors import InputError
from medsweep_datasets.shards.reader import Shards

__all__ = ["InputError", "Shards"]
