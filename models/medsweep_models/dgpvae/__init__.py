"""DGP-VAE: Bing, Fortuin and Rätsch, "On Disentanglement in Gaussian Process Variational Autoencoders"."""

from medsweep_models.dgpvae.config import Config
from medsweep_models.dgpvae.model import DGPVAE, Encoder
from medsweep_models.dgpvae.recipe import RECIPE

__all__ = ["DGPVAE", "RECIPE", "Config", "Encoder"]
