from torch import Tensor


def cauchy(s: Tensor, t: Tensor, length_scale: float | Tensor, scale: float) -> Tensor:
    """K[s,t] = σ / (1 + (s - t)² / ℓ²) + 0.001·[s = t]"""
    return scale / (1 + ((s - t) / length_scale) ** 2) + 1e-3 * (s == t).to(s.dtype)
