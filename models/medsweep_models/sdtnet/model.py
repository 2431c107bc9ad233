"""The three models, to hold beside the paper. Each `forward` gives a batch's loss terms, unweighted, and `loss`.

    L = λ0·L_S + λ1·(L_rec + λKL·L_KL + L_z) + λ2·L_ADV + λ3·L_TR

All terms but the first are multiplied by the batch's `ramp`. A batch is the dict that `batches.py` describes.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from medsweep_datasets.cardiac.patients import CLASSES, GROUPS
from medsweep_datasets.scans.preprocessing import PAPER_SIZE
from medsweep_models.sdtnet import losses
from medsweep_models.sdtnet.config import Config, SDNetConfig, UNetConfig
from medsweep_models.sdtnet.networks.anatomy import AnatomyEncoder
from medsweep_models.sdtnet.networks.decoder import Decoder
from medsweep_models.sdtnet.networks.layers import expect_background, threshold
from medsweep_models.sdtnet.networks.modality import ModalityEncoder
from medsweep_models.sdtnet.networks.segmentor import Segmentor
from medsweep_models.sdtnet.networks.transformer import Transformer
from medsweep_models.sdtnet.networks.warp import Warp
from medsweep_models.segmentation.consistency import consistency_loss

Batch = dict[str, Tensor]
Terms = dict[str, Tensor]
Encoder = Callable[..., Tensor]  # images -> anatomy
Critic = Callable[[Tensor], Tensor]  # the discriminator, which is no part of the model and has its own optimiser


class UNet(nn.Module):
    def __init__(self, config: UNetConfig, classes: int = len(CLASSES), outputs: int | None = None) -> None:
        super().__init__()
        self.config, self.classes = config, classes
        self.encoder = AnatomyEncoder(config.base_width, outputs or classes)

    def segment(self, x: Tensor, gains: Tensor | None = None) -> Tensor:
        """Images (B, 1, H, W) -> logits (B, classes, H, W)."""
        return self.encoder(x, gains)

    def probabilities(self, x: Tensor, ramp: float = 1.0) -> Tensor:
        """As the model is trained to give them at that point of the ramp."""
        return self.segment(x).softmax(1)

    def forward(self, batch: Batch, critic: Critic | None = None) -> tuple[Terms, Tensor | None]:
        """The terms, and the predicted masks on which the discriminator then trains."""
        terms = self._supervised(self.segment(batch["labelled"]), batch["masks"])
        loss = terms["supervised"]
        if "unlabelled" in batch:
            with torch.no_grad():
                predicted = self.segment(batch["unlabelled"]).softmax(1)
            terms["consistency"] = consistency_loss(self.segment, predicted, batch)
            loss = loss + _ramp(batch) * terms["consistency"]
        return {**terms, "loss": loss}, None

    def _supervised(self, logits: Tensor, masks: Tensor) -> Terms:
        terms = losses.supervised_terms if self.config.supervised_loss == "paper" else losses.batch_terms
        return terms(logits, masks)


class SDNet(UNet):
    config: SDNetConfig

    def __init__(self, config: SDNetConfig, size: int = PAPER_SIZE, classes: int = len(CLASSES)) -> None:
        super().__init__(config, classes, outputs=config.anatomy_channels)
        self.modality = ModalityEncoder(config.anatomy_channels, config.modality_dim, config.patch(size))
        self.decoder = Decoder(config.anatomy_channels, config.modality_dim)
        self.segmentor = Segmentor(config.anatomy_channels, config.base_width, classes)

    def anatomy(self, x: Tensor, gains: Tensor | None = None, hardness: Tensor | float | None = None) -> Tensor:
        """s (B, C, H, W): binary, with one active channel at a pixel or none. At a `hardness` of 0, the softmax."""
        soft = self.encoder(x, gains).softmax(1)
        return threshold(soft) if hardness is None else soft + hardness * (threshold(soft) - soft)

    def segment(self, x: Tensor, gains: Tensor | None = None) -> Tensor:
        return self.segmentor(self.anatomy(x, gains))

    def probabilities(self, x: Tensor, ramp: float = 1.0) -> Tensor:
        is_soft = self.config.soft_anatomy and ramp < 1
        return self.segmentor(self.anatomy(x, hardness=ramp if is_soft else None)).softmax(1)

    def forward(self, batch: Batch, critic: Critic | None = None) -> tuple[Terms, Tensor | None]:
        config = self.config
        anatomy = partial(self.anatomy, hardness=_ramp(batch) if config.soft_anatomy else None)
        terms = self._supervised(self.segmentor(anatomy(batch["labelled"])), batch["masks"])
        loss, predicted = config.lambda0 * terms["supervised"], None
        if "unlabelled" in batch:
            assert critic is not None
            others, predicted = self._unlabelled_terms(batch, critic, anatomy, anatomy(batch["unlabelled"]))
            loss = loss + _ramp(batch) * others.pop("loss")
            terms |= others
        return {**terms, "loss": loss}, predicted

    def _unlabelled_terms(self, batch: Batch, critic: Critic, anatomy: Encoder, s: Tensor) -> tuple[Terms, Tensor]:
        config, x, terms = self.config, batch["unlabelled"], {}
        mean, log_variance = self.modality(x, s)
        z = mean + (log_variance / 2).exp() * batch["noise"]
        rebuilt = self.decoder(s, z)
        terms["reconstruction"] = (rebuilt - x).abs().mean()
        terms["kl"] = losses.kl_to_standard_normal(mean, log_variance)
        terms["z_reconstruction"] = (self.modality(rebuilt, s)[0] - z).abs().mean()
        unsupervised = terms["reconstruction"] + config.lambda_kl * terms["kl"] + terms["z_reconstruction"]

        predicted = self.segmentor(s).softmax(1)
        terms["adversarial"] = losses.adversarial_loss(critic(predicted[:, 1:]))

        loss = config.lambda1 * unsupervised + config.lambda2 * terms["adversarial"]
        if config.consistency:
            terms["consistency"] = consistency_loss(lambda *x: self.segmentor(anatomy(*x)), predicted.detach(), batch)
            loss = loss + config.lambda0 * terms["consistency"]
        shares = {f"active_share_{channel}": share for channel, share in enumerate(s.detach().mean((0, 2, 3)))}
        return {**terms, **shares, "loss": loss}, predicted[:, 1:].detach()


class SDTNet(SDNet):
    config: Config

    def __init__(self, config: Config, size: int = PAPER_SIZE) -> None:
        super().__init__(config, size)
        self.code_size = 2 + len(GROUPS) * config.condition_on_pathology
        channels, width = config.anatomy_channels, config.transformer_width
        self.transformer = (
            Warp(channels, width, self.code_size)
            if config.transformer == "warp"
            else Transformer(channels, width, config.patch(size), self.code_size, config.transformer == "identity")
        )

    def _unlabelled_terms(self, batch: Batch, critic: Critic, anatomy: Encoder, s: Tensor) -> tuple[Terms, Tensor]:
        config = self.config
        terms, predicted = super()._unlabelled_terms(batch, critic, anatomy, s)

        paired = s if config.share_frames else anatomy(batch["pairs"])
        earlier, later = paired[0::2], paired[1::2].detach() if config.detach_target else paired[1::2]
        code, frames = batch["code"][:, : self.code_size], batch["unlabelled" if config.share_frames else "pairs"]
        if isinstance(self.transformer, Warp):
            moved, image = self.transformer(earlier, code, frames[0::2])
            terms["temporal_image"] = (image - frames[1::2]).abs().mean()
        else:
            moved = self.transformer(earlier, code)
        terms["temporal"] = losses.dice_loss(moved, later)
        # A constant anatomy would make both zero, and a transformer that has learnt nothing makes them equal.
        terms["temporal_if_unchanged"] = losses.dice_loss(earlier.detach(), later.detach())
        terms["loss"] = terms.pop("loss") + config.lambda3 * (terms["temporal"] + terms.get("temporal_image", 0))
        return terms, predicted

    def synthesise(self, x: Tensor, code: Tensor) -> Tensor:
        """From slices at ED, the image at each code's phase in ED's modality, and then the classes' probabilities."""
        s, code = self.anatomy(x), code[:, : self.code_size]
        if isinstance(self.transformer, Warp):  # which moves the frame itself, and so keeps its detail
            moved, image = self.transformer(s, code, x)
            return torch.cat([image, self.segmentor(moved).softmax(1)], dim=1)
        return self._decoded(self.transformer(s, code), self.modality(x, s)[0])

    def rebuild(self, x: Tensor, code: Tensor) -> Tensor:
        """As `synthesise` gives them, but of ED as the decoder rebuilds it."""
        s = self.anatomy(x)
        return self._decoded(s, self.modality(x, s)[0])

    def _decoded(self, s: Tensor, z: Tensor) -> Tensor:
        return torch.cat([self.decoder(s, z), self.segmentor(s).softmax(1)], dim=1)


def _ramp(batch: Batch) -> Tensor | float:
    return batch.get("ramp", float("unlabelled" in batch))


def model_for(config: UNetConfig, classes: int, has_heartbeats: bool, size: int = PAPER_SIZE) -> UNet:
    """Without a heartbeat, SDTNet has no temporal loss, and what is left of it is SDNet."""
    if isinstance(config, Config) and has_heartbeats:
        model: UNet = SDTNet(config, size)
    else:
        model = SDNet(config, size, classes) if isinstance(config, SDNetConfig) else UNet(config, classes)
    if config.supervised_loss == "batch":
        expect_background(model.segmentor.layers[-1] if isinstance(model, SDNet) else model.encoder.head)
    return model
