"""Makes a recipe of a user's `nn.Module`, loss and score."""

from medsweep_models.own.recipe import module_recipe

__all__ = ["module_recipe"]
