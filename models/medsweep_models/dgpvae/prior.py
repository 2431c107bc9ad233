import torch
from torch import Tensor

from medsweep_models.dgpvae.config import BaseConfig
from medsweep_models.dgpvae.kernels.brownian_bridge import brownian_bridge, free_brownian_bridge
from medsweep_models.dgpvae.kernels.cauchy import cauchy
from medsweep_models.dgpvae.kernels.fractional_brownian import fractional_brownian
from medsweep_models.dgpvae.kernels.rbf import rbf


def prior_covariance(config: BaseConfig, steps: int) -> Tensor:
    """K_j for each channel: (Z, T, T), in float64 because it is close to singular."""
    t = torch.arange(steps, dtype=torch.float64)[None]
    s, scales = t.T, torch.tensor(config.length_scales, dtype=torch.float64)[:, None, None]
    kernel = {
        "cauchy": lambda: cauchy(s, t, scales, config.cauchy_scale),
        "rbf": lambda: rbf(s, t, scales),
        "brownian_bridge": lambda: brownian_bridge(s, t),
        "free_brownian_bridge": lambda: free_brownian_bridge(s, t),
        "fractional_brownian": lambda: fractional_brownian(s, t, config.hurst),
    }[config.kernel]
    return kernel().expand(len(scales), steps, steps).contiguous()
