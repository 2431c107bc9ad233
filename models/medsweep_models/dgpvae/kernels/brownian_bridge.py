"""The paper gives no constants for its Brownian kernels. These are MGP-VAE's (Bhagat et al., 2020)."""

from torch import Tensor


def brownian_bridge(s: Tensor, t: Tensor) -> Tensor:
    """Both ends at one random level: K[s,t] = 1 + 0.11²·(min(s,t) - st/T)"""
    return 1 + 0.11**2 * (s.minimum(t) - s * t / len(s))


def free_brownian_bridge(s: Tensor, t: Tensor) -> Tensor:
    """Independent ends: K[s,t] = (1 - s/T)(1 - t/T) + st/T² + 0.1²·(min(s,t) - st/T)"""
    steps = len(s)
    return (1 - s / steps) * (1 - t / steps) + s * t / steps**2 + 0.1**2 * (s.minimum(t) - s * t / steps)
