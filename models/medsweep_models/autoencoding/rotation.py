"""Axes for a latent space, found with no labels. The ELBO barely prefers one rotation of its channels to another.

The channels are whitened, and then turned in pairs (Jacobi's method) until one of these is at its greatest:

- sparsity: the variance of each channel's squared correlations with the variables. That is Kaiser's varimax.
- time_scale: the squared diagonals of their covariances at several lags. That is second-order blind identification
  (Belouchrani et al., 1997).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

RotationKind = Literal["none", "sparsity", "time_scale"]

MOST_CHANNELS = 128
LAGS = (1, 2, 4, 8, 16, 32, 64)

_LEAST_VARIANCE = 1e-4  # of the largest. A direction with less is not blown up, as it may be rounding error.
_TIE_BREAK = 0.05  # the weight of the principal axes, which settle what the criterion leaves open
_MOST_SWEEPS, _SETTLED = 100, 1e-6

# For axes (Z, pairs) twice: each matrix's difference of the two diagonal entries, and twice the entry between them.
Terms = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Rotation:
    """z' = matrix (z - centre)"""

    matrix: np.ndarray
    centre: np.ndarray


@dataclass(frozen=True)
class Moments:
    """Of Z channels and D variables over a sample of sequences."""

    mean: np.ndarray  # (Z,)
    covariance: np.ndarray  # (Z, Z)
    with_variables: np.ndarray  # (D, Z): covariances with the standardised variables
    lags: tuple[int, ...]
    lagged: np.ndarray  # (lags, Z, Z), made symmetric

    @classmethod
    def of(cls, latents: np.ndarray, values: np.ndarray, inside: np.ndarray) -> "Moments":
        """From (N, T, Z), (N, T, D) and (N, T), which is false after a sequence's end."""
        count, mean = inside.sum(), latents[inside].mean(0, dtype=np.float64)
        z, x = (latents - mean) * inside[..., None], values[inside].astype(np.float64)
        x = (x - x.mean(0)) / np.maximum(x.std(0), 1e-6)
        lags = tuple(lag for lag in LAGS if 4 * inside[:, lag:].sum() >= count)
        # With zeros between the sequences, a lag is a shift of one long matrix.
        flat = np.pad(z, ((0, 0), (0, max(lags, default=0)), (0, 0))).reshape(-1, z.shape[2])
        lagged = np.array([flat[lag:].T @ flat[:-lag] / inside[:, lag:].sum() for lag in lags])
        lagged = lagged.reshape(len(lags), len(mean), len(mean))
        return cls(mean, flat.T @ flat / count, x.T @ z[inside] / count, lags, (lagged + lagged.swapaxes(1, 2)) / 2)

    def under(self, matrix: np.ndarray) -> "Moments":
        covariance, lagged = (matrix @ own @ matrix.T for own in (self.covariance, self.lagged))
        return Moments(matrix @ self.mean, covariance, self.with_variables @ matrix.T, self.lags, lagged)

    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """Their variances, from the largest down, and the axes as rows."""
        variances, axes = np.linalg.eigh(self.covariance)
        return variances[::-1], axes.T[::-1]


def fit_rotation(kind: RotationKind, moments: Moments) -> Rotation:
    """The slowest channel comes first, and each rises with the variable that it follows most."""
    channels = len(moments.mean)
    if kind == "none" or not (np.isfinite(moments.covariance).all() and moments.covariance.any()):
        return Rotation(np.eye(channels), np.zeros(channels))
    variances, axes = moments.principal_axes()
    whitening = axes / np.sqrt(np.maximum(variances, _LEAST_VARIANCE * variances[0]))[:, None]
    white = moments.under(whitening)
    criterion = _of_loadings(white.with_variables) if kind == "sparsity" else _of_matrices(white.lagged)
    tie_break = _of_matrices(_TIE_BREAK * np.diag(np.linspace(1, 0, channels))[None])
    matrix = _jacobi([criterion, tie_break], channels).T @ whitening

    turned = moments.under(matrix)
    strongest = turned.with_variables[np.abs(turned.with_variables).argmax(0), np.arange(channels)]
    order = np.argsort(-turned.lagged.diagonal(axis1=1, axis2=2).sum(0), kind="stable")
    return Rotation((np.where(strongest < 0, -1, 1)[:, None] * matrix)[order], moments.mean)


def _of_loadings(loadings: np.ndarray) -> Terms:
    def terms(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = loadings @ first, loadings @ second
        apart, between = x * x - y * y, 2 * x * y
        return apart - apart.mean(0), between - between.mean(0)

    return terms


def _of_matrices(matrices: np.ndarray) -> Terms:
    def terms(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = matrices @ first, matrices @ second
        return (first * x - second * y).sum(1), 2 * (first * y).sum(1)

    return terms


def _jacobi(criteria: list[Terms], channels: int) -> np.ndarray:
    """An orthogonal matrix, whose columns are the new axes."""
    axes, rounds = np.eye(channels), [*_rounds(channels)]
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for left, right in rounds:
            first, second = axes[:, left], axes[:, right]
            apart, between = map(np.concatenate, zip(*(terms(first, second) for terms in criteria), strict=True))
            angles = np.arctan2(2 * (apart * between).sum(0), (apart * apart - between * between).sum(0)) / 4
            cos, sin = np.cos(angles), np.sin(angles)
            axes[:, left], axes[:, right] = cos * first + sin * second, cos * second - sin * first
            largest = max(largest, np.abs(angles).max(initial=0))
        if largest < _SETTLED:
            break
    return axes


def _rounds(channels: int) -> Iterator[np.ndarray]:
    """Every pair once, in rounds of pairs that share no channel, as in a tournament: each (2, pairs)."""
    seats = np.arange(channels + channels % 2)
    for _ in range(len(seats) - 1):
        pairs = np.stack([seats, seats[::-1]])[:, : len(seats) // 2]
        yield pairs[:, (pairs < channels).all(0)]
        seats[1:] = np.roll(seats[1:], 1)
