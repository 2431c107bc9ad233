from torch import Tensor


def fractional_brownian(s: Tensor, t: Tensor, hurst: float) -> Tensor:
    """K[s,t] = 1 + 0.3²·(s^2H + t^2H - |s - t|^2H) / 2, with MGP-VAE's constant (Bhagat et al., 2020)"""
    power = 2 * hurst
    return 1 + 0.3**2 * (s**power + t**power - (s - t).abs() ** power) / 2
