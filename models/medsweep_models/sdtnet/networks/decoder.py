from torch import Tensor, nn

from medsweep_models.sdtnet.networks.layers import LEAKY_SLOPE, glorot, leaky_relu

_WIDTH, _BLOCKS = 16, 4


class _FilmBlock(nn.Module):
    """h ← u + LReLU(γ(z)·w + β(z)), where u and w are one and two convolutions of h."""

    def __init__(self, inputs: int, latents: int) -> None:
        super().__init__()
        self.first = glorot(nn.Conv2d(inputs, _WIDTH, 3, padding=1))
        self.second = glorot(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1))
        self.film = nn.Sequential(
            glorot(nn.Linear(latents, 2 * _WIDTH)), nn.LeakyReLU(LEAKY_SLOPE), glorot(nn.Linear(2 * _WIDTH, 2 * _WIDTH))
        )

    def forward(self, h: Tensor, z: Tensor) -> Tensor:
        u = leaky_relu(self.first(h))
        gamma, beta = self.film(z)[..., None, None].chunk(2, dim=1)
        return u + leaky_relu(gamma * leaky_relu(self.second(u)) + beta)


class Decoder(nn.Module):
    """g: anatomy (B, C, H, W) and modality (B, Z) -> an image. Linear, since scaled images leave [-1, 1]."""

    def __init__(self, channels: int, latents: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_FilmBlock(inputs, latents) for inputs in [channels, *[_WIDTH] * (_BLOCKS - 1)])
        self.output = glorot(nn.Conv2d(_WIDTH, 1, 3, padding=1))

    def forward(self, s: Tensor, z: Tensor) -> Tensor:
        for block in self.blocks:
            s = block(s, z)
        return self.output(s).float()
