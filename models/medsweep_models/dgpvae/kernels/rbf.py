from torch import Tensor


def rbf(s: Tensor, t: Tensor, length_scale: float | Tensor) -> Tensor:
    """K[s,t] = exp(-(s - t)² / ℓ²) + 0.001·[s = t]

    The authors' code has no jitter, and without it K is singular to working precision for ℓ of 5 or more.
    """
    return (-(((s - t) / length_scale) ** 2)).exp() + 1e-3 * (s == t).to(s.dtype)
