import torch
from torch import Tensor, nn
from torch.nn import functional as F

from medsweep_datasets.cardiac.patients import CLASSES
from medsweep_models.sdtnet.networks.layers import glorot, he, leaky_relu

_FIRST_POWER_ITERATIONS = 5


class SpectralConv(nn.Module):
    """A 4 × 4 convolution divided by its largest singular value. Only `refine` updates the estimate of that,
    so the generator's step can use the layer and leave it as it was.
    """

    left: Tensor
    right: Tensor

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv = glorot(nn.Conv2d(inputs, outputs, 4, stride, padding=1))
        self.register_buffer("left", torch.randn(outputs))
        self.register_buffer("right", torch.zeros(inputs * 16))
        for _ in range(_FIRST_POWER_ITERATIONS):
            self.refine()

    @torch.no_grad()
    def refine(self) -> None:
        matrix = self.conv.weight.flatten(1)
        self.right.copy_(F.normalize(self.left @ matrix, dim=0))
        self.left.copy_(F.normalize(matrix @ self.right, dim=0))

    def forward(self, x: Tensor) -> Tensor:
        conv = self.conv
        with torch.autocast(x.device.type, enabled=False):
            weight = conv.weight / (self.left @ conv.weight.flatten(1) @ self.right)
        return F.conv2d(x, weight, conv.bias, conv.stride, conv.padding)


class Discriminator(nn.Module):
    """D: a mask's foreground channels (B, classes - 1, H, W) -> a score (B,), near 1 for a real mask."""

    def __init__(self, width: int, size: int, classes: int = len(CLASSES)) -> None:
        super().__init__()
        self.first = he(nn.Conv2d(classes - 1, width, 4, stride=2, padding=1))
        self.halving = nn.ModuleList(SpectralConv(width * n, 2 * width * n, stride=2) for n in (1, 2, 4))
        self.last = SpectralConv(8 * width, 16 * width, stride=1)
        self.score = glorot(nn.Linear(16 * width * (size // 16) ** 2, 1))

    def refine_spectral_norms(self) -> None:
        for layer in self.modules():
            if isinstance(layer, SpectralConv):
                layer.refine()

    def forward(self, foreground: Tensor) -> Tensor:
        x = leaky_relu(self.first(foreground))
        for conv in self.halving:
            x = leaky_relu(conv(x))
        x = leaky_relu(self.last(F.pad(x, (0, 1, 0, 1))))  # one before and two after keep the size
        return self.score(x.flatten(1))[:, 0].float()
