"""A step's augmented batch. It holds what its model needs of:

    labelled, masks     images (B, 1, H, W) and one-hot masks (B, classes, H, W) of the labelled patients
    unlabelled, noise   any frames of any training patient, and ε (B, Z)
    real_masks          foregrounds (B, classes - 1, H, W), for the discriminator
    pairs, code         each pair's earlier and later frame in turn (2B, 1, H, W), and its code (B, 7)

and the strong views of `consistency.py`.
"""

from dataclasses import replace

import torch
from torch import Tensor

from medsweep_datasets import Shards
from medsweep_models.sdtnet.config import SDNetConfig
from medsweep_models.sdtnet.model import Batch, SDTNet, UNet
from medsweep_models.segmentation.augmentation import random_grid, vary_intensity, warp_images, warp_masks
from medsweep_models.segmentation.consistency import strong_views
from medsweep_models.segmentation.patients import labelled_patients
from medsweep_models.segmentation.slices import TrainingSlices
from medsweep_models.training.replicas import Replicas
from medsweep_models.training.step_draws import Draws


class Batches:
    def __init__(self, model: UNet, data: Shards, seed: int, device: torch.device, replicas: Replicas) -> None:
        self._config, self._seed, self._device, self._replicas = model.config, seed, device, replicas
        self._encoder_features = sum(model.encoder.feature_widths)
        self._slices = data.cached(TrainingSlices, device)
        self._classes, self._has_pairs = model.classes, isinstance(model, SDTNet)
        self._shares_frames = isinstance(model, SDTNet) and model.config.share_frames
        self._patients = labelled_patients(data)
        self._labelled_patients = labelled_patients(data, model.config.label_fraction)

    def at(self, step: int) -> Batch:
        config = self._config
        draws = Draws.of_step(self._seed, step, config.batch_size, self._replicas, self._device)
        images, labels = self._slices.labelled(draws, self._labelled_patients)
        grid = self._grid(draws)
        masks = warp_masks(labels, grid, self._classes)
        batch = {"labelled": vary_intensity(warp_images(images, grid), draws), "masks": masks}

        if self._shares_frames:
            batch["unlabelled"], batch["code"] = self._pairs(replace(draws, examples=config.batch_size // 2))
        elif isinstance(config, SDNetConfig) or config.consistency:
            batch["unlabelled"] = warp_images(self._slices.unlabelled(draws), self._grid(draws))
            if self._has_pairs:
                batch["pairs"], batch["code"] = self._pairs(draws)
        if isinstance(config, SDNetConfig):
            patients = self._patients if config.real_masks == "all" else self._labelled_patients
            _, labels = self._slices.labelled(draws, patients)
            batch["real_masks"] = warp_masks(labels, self._grid(draws), self._classes)[:, 1:]
            batch["noise"] = draws.normal(config.modality_dim)
        if config.consistency:
            batch |= strong_views(batch["unlabelled"], draws, self._encoder_features)
        return batch

    def _pairs(self, draws: Draws) -> tuple[Tensor, Tensor]:
        frames, code = self._slices.pairs(draws)
        return warp_images(frames, self._grid(draws)).flatten(0, 1)[:, None], code

    def _grid(self, draws: Draws) -> Tensor:
        return random_grid(draws, self._config.rotation_degrees)
