"""Cross-validation: the training and validation patients of prepared shards, split again."""

from medsweep_datasets.folds.fold import fold_of

__all__ = ["fold_of"]
