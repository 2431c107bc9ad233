"""Makes a recipe of a user's `nn.Module`, loss and score."""

from medsweep_models.own.recipe import module_recipe
from medsweep_models.own.scans.examples import labelled_slices, labelled_volumes

__all__ = ["labelled_slices", "labelled_volumes", "module_recipe"]
