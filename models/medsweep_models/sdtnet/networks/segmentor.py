from torch import Tensor, nn

from medsweep_models.sdtnet.networks.layers import conv_norm_relu, he


class Segmentor(nn.Module):
    """h: anatomy (B, C, H, W) -> logits (B, classes, H, W)."""

    def __init__(self, channels: int, width: int, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv_norm_relu(channels, width), conv_norm_relu(width, width), he(nn.Conv2d(width, classes, 1))
        )

    def forward(self, s: Tensor) -> Tensor:
        return self.layers(s).float()
