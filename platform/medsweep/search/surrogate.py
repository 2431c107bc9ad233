"""A Gaussian process of standings, whose mean is what earlier sweeps predict.

    standing(x) = c + Σⱼ wⱼ mⱼ(x) + f(x) + noise

mⱼ is the prediction of earlier sweep j, and f has a Matérn kernel with a length scale for each feature. Each weight wⱼ
starts at 1 / (earlier sweeps) and is integrated out, so a sweep that misleads loses its say, or counts in reverse.
scikit-learn fits the kernel. Its regressor takes no such mean, so the posterior is written out.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Kernel, Matern, WhiteKernel

WEIGHT_VARIANCE = 0.5
_NOISE_VARIANCE = 0.15
_LENGTH_SCALE = 0.265  # times the root of the number of features, as distances grow with that
_FEWEST_TO_FIT, _ITERATIONS = 10, 8


class Surrogate:
    def __init__(
        self, features: np.ndarray, standings: np.ndarray, kernel: Kernel, earlier: Sequence["Surrogate"] = ()
    ) -> None:
        self._features, self._kernel, self._earlier = features, kernel, earlier
        if len(features):
            self._priors = self._prior_means(features)
            self._factor = cho_factor(kernel(features) + self._linear(self._priors), lower=True)
            self._weights = cho_solve(self._factor, standings - _mean_of(self._priors))

    def means(self, features: np.ndarray) -> np.ndarray:
        priors = self._prior_means(features)
        return _mean_of(priors) + self._covariances(features, priors) @ self._weights

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and deviations, without the noise. With no trials of its own, it trusts the earlier sweeps."""
        priors = self._prior_means(features)
        if not len(self._features):
            return _mean_of(priors), np.full(len(features), 0.3)
        covariances = self._covariances(features, priors)
        explained = (solve_triangular(self._factor[0], covariances.T, lower=True) ** 2).sum(0)
        variances = 2 + WEIGHT_VARIANCE * (priors**2).sum(1) - explained  # c and f have a variance of 1 each
        return _mean_of(priors) + covariances @ self._weights, np.sqrt(variances.clip(0))

    def _prior_means(self, features: np.ndarray) -> np.ndarray:
        return np.reshape([sweep.means(features) for sweep in self._earlier], (-1, len(features))).T

    def _covariances(self, features: np.ndarray, priors: np.ndarray) -> np.ndarray:
        return self._kernel(features, self._features) + self._linear(priors)

    def _linear(self, priors: np.ndarray) -> np.ndarray:
        return 1 + WEIGHT_VARIANCE * priors @ self._priors.T


def fitted_kernel(features: np.ndarray, standings: np.ndarray) -> Kernel:
    """Its length scales and noise have a log-normal prior, without which a few trials give wild ones."""
    scales = np.full(features.shape[1], _LENGTH_SCALE * math.sqrt(features.shape[1]))
    kernel = Matern(scales, (1e-9, 1e9), nu=2.5) + WhiteKernel(_NOISE_VARIANCE, (1e-9, 1e9))
    if len(features) < _FEWEST_TO_FIT:
        return kernel
    return GaussianProcessRegressor(kernel, optimizer=_most_probable).fit(features, standings).kernel_


def _most_probable(loss: Callable, start: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, float]:
    found = minimize(
        partial(_with_prior, loss, start), start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}
    )
    return found.x, found.fun


def _with_prior(loss: Callable, centre: np.ndarray, logs: np.ndarray) -> tuple[float, np.ndarray]:
    value, gradient = loss(logs)
    return value + ((logs - centre) ** 2).sum() / 2, gradient + logs - centre


def _mean_of(priors: np.ndarray) -> np.ndarray:
    return priors.sum(1) / max(1, priors.shape[1])
