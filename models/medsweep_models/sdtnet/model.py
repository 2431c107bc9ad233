"""The three models, to hold beside the paper. Each `forward` gives a batch's loss terms, unweighted, and `loss`.

    L = λ0·L_S + λ1·(L_rec + λKL·L_KL + L_z) + λ2·L_ADV + λ3·L_TR

A batch is the dict that `batches.py` describes.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from medsweep_datasets.cardiac.patients import CLASSES, GROUPS
from medsweep_datasets.scans.preprocessing import SIZE
from medsweep_models.sdtnet import losses
from medsweep_models.sdtnet.config import Config, SDNetConfig, UNetConfig
from medsweep_models.sdtnet.networks.anatomy import AnatomyEncoder
from medsweep_models.sdtnet.networks.decoder import Decoder
from medsweep_models.sdtnet.networks.layers import threshold
from medsweep_models.sdtnet.networks.modality import ModalityEncoder
from medsweep_models.sdtnet.networks.segmentor import Segmentor
from medsweep_models.sdtnet.networks.transformer import Transformer
from medsweep_models.segmentation.consistency import consistency_loss

Batch = dict[str, Tensor]
Terms = dict[str, Tensor]
Critic = Callable[[Tensor], Tensor]  # the discriminator, which is no part of the model and has its own optimiser


class UNet(nn.Module):
    def __init__(self, config: UNetConfig, classes: int = len(CLASSES), outputs: int | None = None) -> None:
        super().__init__()
        self.config, self.classes = config, classes
        self.encoder = AnatomyEncoder(config.base_width, outputs or classes)

    def segment(self, x: Tensor, gains: Tensor | None = None) -> Tensor:
        """Images (B, 1, H, W) -> logits (B, classes, H, W)."""
        return self.encoder(x, gains)

    def forward(self, batch: Batch, critic: Critic | None = None) -> tuple[Terms, Tensor | None]:
        """The terms, and the predicted masks on which the discriminator then trains."""
        terms = losses.supervised_terms(self.segment(batch["labelled"]), batch["masks"])
        loss = terms["supervised"]
        if self.config.consistency:
            with torch.no_grad():
                predicted = self.segment(batch["unlabelled"]).softmax(1)
            terms["consistency"] = consistency_loss(self.segment, predicted, batch)
            loss = loss + terms["consistency"]
        return {**terms, "loss": loss}, None


class SDNet(UNet):
    config: SDNetConfig

    def __init__(self, config: SDNetConfig, size: int = SIZE, classes: int = len(CLASSES)) -> None:
        super().__init__(config, classes, outputs=config.anatomy_channels)
        self.modality = ModalityEncoder(config.anatomy_channels, config.modality_dim, size)
        self.decoder = Decoder(config.anatomy_channels, config.modality_dim)
        self.segmentor = Segmentor(config.anatomy_channels, config.base_width, classes)

    def anatomy(self, x: Tensor, gains: Tensor | None = None) -> Tensor:
        """s (B, C, H, W): binary, with one active channel at a pixel or none."""
        return threshold(self.encoder(x, gains).softmax(1))

    def segment(self, x: Tensor, gains: Tensor | None = None) -> Tensor:
        return self.segmentor(self.anatomy(x, gains))

    def forward(self, batch: Batch, critic: Critic | None = None) -> tuple[Terms, Tensor | None]:
        return self._losses(batch, critic, self.anatomy(batch["unlabelled"]))

    def _losses(self, batch: Batch, critic: Critic | None, s: Tensor) -> tuple[Terms, Tensor]:
        assert critic is not None
        config, x = self.config, batch["unlabelled"]
        terms = losses.supervised_terms(self.segment(batch["labelled"]), batch["masks"])

        mean, log_variance = self.modality(x, s)
        z = mean + (log_variance / 2).exp() * batch["noise"]
        rebuilt = self.decoder(s, z)
        terms["reconstruction"] = (rebuilt - x).abs().mean()
        terms["kl"] = losses.kl_to_standard_normal(mean, log_variance)
        terms["z_reconstruction"] = (self.modality(rebuilt, s)[0] - z).abs().mean()
        unsupervised = terms["reconstruction"] + config.lambda_kl * terms["kl"] + terms["z_reconstruction"]

        predicted = self.segmentor(s).softmax(1)
        terms["adversarial"] = losses.adversarial_loss(critic(predicted[:, 1:]))

        loss = config.lambda0 * terms["supervised"] + config.lambda1 * unsupervised
        loss = loss + config.lambda2 * terms["adversarial"]
        if config.consistency:
            terms["consistency"] = consistency_loss(self.segment, predicted.detach(), batch)
            loss = loss + config.lambda0 * terms["consistency"]
        shares = {f"active_share_{channel}": share for channel, share in enumerate(s.detach().mean((0, 2, 3)))}
        return {**terms, **shares, "loss": loss}, predicted[:, 1:].detach()


class SDTNet(SDNet):
    config: Config

    def __init__(self, config: Config, size: int = SIZE) -> None:
        super().__init__(config, size)
        self.code_size = 2 + len(GROUPS) * config.condition_on_pathology
        self.transformer = Transformer(config.anatomy_channels, config.transformer_width, size, self.code_size)

    def forward(self, batch: Batch, critic: Critic | None = None) -> tuple[Terms, Tensor | None]:
        config, s = self.config, self.anatomy(batch["unlabelled"])
        terms, predicted = self._losses(batch, critic, s)

        paired = s if config.share_frames else self.anatomy(batch["pairs"])
        earlier, later = paired[0::2], paired[1::2].detach() if config.detach_target else paired[1::2]
        terms["temporal"] = losses.dice_loss(self.transformer(earlier, batch["code"][:, : self.code_size]), later)
        # A constant anatomy would make both zero, and a transformer that has learnt nothing makes them equal.
        terms["temporal_if_unchanged"] = losses.dice_loss(earlier.detach(), later.detach())
        terms["loss"] = terms.pop("loss") + config.lambda3 * terms["temporal"]
        return terms, predicted

    def synthesise(self, x: Tensor, s: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
        """From slices at ED and their anatomy, the images and logits at each code's phase, in ED's modality."""
        moved = self.transformer(s, code[:, : self.code_size])
        return self.decoder(moved, self.modality(x, s)[0]), self.segmentor(moved)


def model_for(config: UNetConfig, classes: int, has_heartbeats: bool) -> UNet:
    """Without a heartbeat, SDTNet has no temporal loss, and what is left of it is SDNet."""
    if isinstance(config, Config) and has_heartbeats:
        return SDTNet(config)
    return SDNet(config, classes=classes) if isinstance(config, SDNetConfig) else UNet(config, classes)
