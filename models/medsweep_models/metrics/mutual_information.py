import numpy as np

from medsweep_models.metrics.rows import Rows

BINS = 20


def mutual_information(rows: Rows) -> np.ndarray:
    """In nats, between each code, cut into equal bins over its range, and each factor: (Z, F)."""
    bins = [np.digitize(code, np.histogram_bin_edges(code, BINS)[1:-1]) for code in rows.codes.T]
    classes = [np.unique(factor, return_inverse=True)[1] for factor in rows.factors.T]
    return np.array([[_between(code, factor) for factor in classes] for code in bins])


def entropy(factor: np.ndarray) -> float:
    shares = np.unique(factor, return_counts=True)[1] / len(factor)
    return float(-(shares * np.log(shares)).sum())


def _between(bins: np.ndarray, classes: np.ndarray) -> float:
    counts = np.bincount(classes * BINS + bins, minlength=(classes.max() + 1) * BINS).reshape(-1, BINS)
    seen = counts > 0
    # A ratio of whole numbers, so that a dead code gets exactly zero: Modularity would magnify rounding.
    ratio = (counts * len(bins))[seen] / np.outer(counts.sum(1), counts.sum(0))[seen]
    return float(counts[seen] @ np.log(ratio)) / len(bins)
