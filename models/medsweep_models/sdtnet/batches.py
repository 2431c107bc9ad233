"""A step's augmented batch. It holds what its model needs of:

    labelled, masks     images (B, 1, H, W) and one-hot masks (B, classes, H, W) of the labelled patients
    unlabelled, noise   any frames of any training patient, and ε (B, Z)
    real_masks          foregrounds (B, classes - 1, H, W), for the discriminator
    pairs, code         each pair's earlier and later frame in turn (2B, 1, H, W), and its code (B, 7)
    ramp                from 0, as the warm-up ends, to 1, if the configuration has a ramp

and the strong views of `consistency.py`. In the warm-up it holds only the first two.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_datasets.scans.stacks import view_of
from medsweep_models.sdtnet.config import SDNetConfig
from medsweep_models.sdtnet.model import Batch, SDTNet, UNet
from medsweep_models.segmentation.augmentation import Augmentation, warp_images, warp_masks
from medsweep_models.segmentation.consistency import strong_views
from medsweep_models.segmentation.orientation import Network
from medsweep_models.segmentation.patients import labelled_patients
from medsweep_models.segmentation.priors import priors_of
from medsweep_models.segmentation.slices import Drawn, MaskedSlices, TrainingSlices
from medsweep_models.segmentation.teacher import taught_slices, volumes_to_label
from medsweep_models.training.replicas import Replicas
from medsweep_models.training.step_draws import Draws

_TAUGHT_SHARE = 0.5  # of the labelled batch, once there is a teacher


class Batches:
    def __init__(self, model: UNet, data: Shards, seed: int, device: torch.device, replicas: Replicas) -> None:
        config, view = model.config, view_of(data)
        self._config, self._seed, self._device, self._replicas = config, seed, device, replicas
        self._encoder_features = sum(model.encoder.feature_widths)
        self._classes, self._has_pairs = model.classes, isinstance(model, SDTNet)
        self._shares_frames = isinstance(model, SDTNet) and model.config.share_frames
        self._patients = labelled_patients(data)
        self._labelled_patients = labelled_patients(data, config.label_fraction)
        self._slices = data.cached(TrainingSlices, device)
        self.priors = data.cached(priors_of, self._labelled_patients)
        self.augmentation = Augmentation(
            view.field, config.patch(view.size), config.augmentation, config.rotation_degrees, self.priors.may_turn
        )
        self._taught: MaskedSlices | None = None

    def at(self, step: int) -> Batch:
        config, augmentation = self._config, self.augmentation
        draws = Draws.of_step(self._seed, step, config.batch_size, self._replicas, self._device)
        images, labels, boxes = self._labelled(draws)
        grid = augmentation.grid(draws, boxes)
        masks = warp_masks(labels, grid, self._classes)
        batch = {"labelled": augmentation.vary_intensity(warp_images(images, grid), draws), "masks": masks}
        if step < config.warmup_steps:
            return batch

        if config.ramp_cycles:
            batch["ramp"] = masks.new_full((), config.ramp(step))
        if self._shares_frames:
            batch["unlabelled"], batch["code"] = self._pairs(replace(draws, examples=config.batch_size // 2))
        elif isinstance(config, SDNetConfig) or config.consistency:
            batch["unlabelled"] = self._unlabelled(self._slices.unlabelled(draws), draws)
            if self._has_pairs:
                batch["pairs"], batch["code"] = self._pairs(draws)
        if isinstance(config, SDNetConfig):
            patients = self._patients if config.real_masks == "all" else self._labelled_patients
            _, labels, boxes = self._slices.labelled(draws, patients)
            batch["real_masks"] = warp_masks(labels, augmentation.grid(draws, boxes), self._classes)[:, 1:]
            batch["noise"] = draws.normal(config.modality_dim)
        if config.consistency:
            batch |= strong_views(batch["unlabelled"], draws, self._encoder_features)
        return batch

    def learn_from(self, teacher: Network, turn: int) -> None:
        """From now on, labelled batches also hold slices of the other patients, with this teacher's masks."""
        config, augmentation = self._config, self.augmentation
        seen = config.teacher_steps * config.batch_size * (augmentation.patch / augmentation.field) ** 2
        volumes = volumes_to_label(self._slices.key_volumes(after=self._labelled_patients), math.ceil(2 * seen), turn)
        self._taught = taught_slices(teacher, self._slices, volumes, self.priors.organs, augmentation.turns)

    def forget_teacher(self) -> None:
        self._taught = None

    def _labelled(self, draws: Draws) -> Drawn:
        given = self._slices.labelled(draws, self._labelled_patients)
        if self._taught is None:
            return given
        # Never more than their share of the patients, so that a few unlabelled ones do not crowd out many true masks.
        share = min(_TAUGHT_SHARE, 1 - self._labelled_patients / self._slices.patients)
        is_taught = draws.uniform(0, 1) < share
        pairs = zip(self._slices.draw(draws, self._taught), given, strict=True)
        return Drawn(*(torch.where(is_taught.view(-1, *[1] * (a.ndim - 1)), a, b) for a, b in pairs))

    def _pairs(self, draws: Draws) -> tuple[Tensor, Tensor]:
        frames, code = self._slices.pairs(draws)
        return self._unlabelled(frames, draws).flatten(0, 1)[:, None], code

    def _unlabelled(self, frames: Tensor, draws: Draws) -> Tensor:
        augmentation = self.augmentation
        images = warp_images(frames, augmentation.grid(draws, self._slices.unlabelled_box.expand(len(frames), 2, 2)))
        # Both streams share the batch norms' running statistics, so they must look alike.
        return augmentation.vary_intensity(images, draws) if augmentation.strength == "strong" else images
