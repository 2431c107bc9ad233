"""Boosted trees from scikit-learn, as arrays that a registered model can run without it."""

import numpy as np

from medsweep_datasets.icu.scaling import FEWEST_PATIENTS
from medsweep_models.icu.heads.head import Trees

DEPTH, MOST_ROUNDS, PATIENCE = 4, 400, 25

_SETTINGS = {
    "learning_rate": 0.06,
    "max_depth": DEPTH,
    "max_features": 0.15,
    "l2_regularization": 10,
    "random_state": 0,
}
_GRID = 16  # points in a standard deviation. Thresholds lie between them, and so are no patient's value.

Labelled = tuple[np.ndarray, np.ndarray]  # standardised features, and labels


def fit_trees(
    fitted_on: Labelled, patients: np.ndarray, is_binary: bool, stop: Labelled | int
) -> tuple[Trees | None, float]:
    """With their intercept. `stop` is the number of rounds, or the cases whose loss picks it."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor  # late: it is slow

    (x, labels), leaf = fitted_on, FEWEST_PATIENTS * len(patients) // len(np.unique(patients))
    settings = {**_SETTINGS, "min_samples_leaf": leaf, "n_iter_no_change": PATIENCE}
    settings |= {"max_iter": max(stop, 1)} if isinstance(stop, int) else {"max_iter": MOST_ROUNDS}
    model = HistGradientBoostingClassifier() if is_binary else HistGradientBoostingRegressor("absolute_error")
    model.set_params(**settings, early_stopping=not isinstance(stop, int))
    if isinstance(stop, int):
        model.fit(_on_grid(x), labels)
    else:
        model.fit(_on_grid(x), labels, X_val=_on_grid(stop[0]), y_val=stop[1])

    # Only private attributes hold the trees, so the copy is checked against the public outputs.
    features, thresholds, leaves = map(
        np.array, zip(*(_complete(tree.nodes) for (tree,) in model._predictors), strict=True)
    )
    trees, intercept, some = Trees(features, thresholds, leaves), float(model._baseline_prediction.item()), x[:256]
    expected = (model.decision_function if is_binary else model.predict)(_on_grid(some))
    if not np.allclose(intercept + trees(_on_grid(some) / _GRID), expected):
        raise RuntimeError("This scikit-learn stores its trees in a way that medsweep does not know.")
    if not (rounds := stop if isinstance(stop, int) else int(np.argmax(model.validation_score_))):
        return None, intercept
    return _without_small_leaves(Trees(features[:rounds], thresholds[:rounds], leaves[:rounds]), x, patients), intercept


def _on_grid(x: np.ndarray) -> np.ndarray:
    return np.round(x * _GRID)


def _complete(nodes: np.ndarray) -> tuple[list[int], list[float], list[float]]:
    """A leaf that comes early is repeated down to the full depth, and all its cases go left."""
    level, features, thresholds = [nodes[0]], [], []
    for _ in range(DEPTH):
        features += [int(node["feature_idx"]) for node in level]
        thresholds += [1e9 if node["is_leaf"] else (np.floor(node["num_threshold"]) + 0.5) / _GRID for node in level]
        level = [node if node["is_leaf"] else nodes[node[side]] for node in level for side in ("left", "right")]
    return features, thresholds, [float(node["value"]) for node in level]


def _without_small_leaves(trees: Trees, x: np.ndarray, patients: np.ndarray) -> Trees:
    """A leaf that holds under 10 patients adds nothing, since a model may be published."""
    count, width = trees.leaves.shape
    is_in = np.zeros((patients.max() + 1, count, width), bool)
    for rows in np.array_split(np.arange(len(x)), len(x) // 1024 + 1):
        is_in[patients[rows, None], np.arange(count), trees.leaf_of(x[rows])] = True
    return Trees(trees.features, trees.thresholds, trees.leaves * (is_in.sum(0) >= FEWEST_PATIENTS))
