"""Separated attribute predictability (Kumar, Sattigeri and Balakrishnan, 2018)."""

import numpy as np
from numpy.typing import ArrayLike

from medsweep_models.metrics.concepts import Groups, check_groups, scored_columns
from medsweep_models.metrics.rows import Rows

_DEAD_VARIANCE = 1e-12
_TIE = 1e-9


def sap(
    codes: ArrayLike,
    factors: ArrayLike,
    test_codes: ArrayLike,
    test_factors: ArrayLike,
    *,
    groups: Groups | None = None,
    continuous: bool = False,
    seed: int = 0,
) -> float:
    """The mean over factors of the gap between the two codes that predict each best.

    A code's score is the test accuracy of a linear classifier on it alone. With `continuous`, it is the squared
    correlation on the training rows.
    """
    train = Rows.checked(codes, factors)
    test, varying = train.held_out(test_codes, test_factors), train.varying
    check_groups(groups, len(varying))
    scores = np.zeros((train.codes.shape[1], len(varying)))
    for factor in np.flatnonzero(varying).tolist():
        for code in range(len(scores)):
            scores[code, factor] = (
                _squared_correlation(train.codes[:, code], train.factors[:, factor])
                if continuous
                else _accuracy(train, test, code, factor, seed)
            )
    second, best = np.sort(scored_columns(scores, varying, groups), axis=0)[-2:]
    return float(np.mean(best - second))


def _accuracy(train: Rows, test: Rows, code: int, factor: int, seed: int) -> float:
    from sklearn.svm import LinearSVC  # late, so that training does without it

    classifier = LinearSVC(C=0.01, class_weight="balanced", random_state=seed)
    classifier.fit(train.codes[:, [code]], train.factors[:, factor])
    if train.codes[:, code].var(ddof=1) > _DEAD_VARIANCE:
        return float(classifier.score(test.codes[:, [code]], test.factors[:, factor]))
    # On a dead code, classes can tie, and each CPU's rounding would pick another. The tie goes to the best guess.
    margins = classifier.decision_function(train.codes[:1, [code]]).ravel()
    margins = np.append(-margins, margins) if len(margins) == 1 else margins
    tied = classifier.classes_[margins > margins.max() - _TIE]
    return max(float(np.mean(test.factors[:, factor] == guess)) for guess in tied)


def _squared_correlation(code: np.ndarray, factor: np.ndarray) -> float:
    return float(np.corrcoef(code, factor)[0, 1] ** 2) if code.var(ddof=1) > _DEAD_VARIANCE else 0.0
