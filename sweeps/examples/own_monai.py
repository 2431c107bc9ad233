"""A MONAI 3D UNet on the Medical Segmentation Decathlon's hippocampus files. It needs `pip install monai`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai import data, inferers, losses, metrics, networks, transforms
from ray import tune
from torch import Tensor

from medsweep import Budget, Sweep
from medsweep_models import Objective
from medsweep_models.own import module_recipe

# Ordinary training code, with nothing of medsweep in it.
FOLDER = Path("raw/hippocampus").absolute()
KEYS, WINDOW, CLASSES = ["image", "label"], (32, 32, 32), 3
DICE_AND_CROSS_ENTROPY = losses.DiceCELoss(include_background=False, to_onehot_y=True, softmax=True)


def files_of(split: str) -> list[dict[str, Path]]:
    images = sorted(FOLDER.glob("imagesTr/hippocampus_*"))
    files = [{"image": image, "label": FOLDER / "labelsTr" / image.name} for image in images]
    held_out = len(files) // 6
    return {"train": files[2 * held_out :], "validation": files[held_out : 2 * held_out], "test": files[:held_out]}[
        split
    ]


def dataset_of(split: str) -> data.Dataset:
    steps = [transforms.LoadImaged(KEYS, ensure_channel_first=True), transforms.NormalizeIntensityd("image")]
    if split == "train":
        steps += [transforms.SpatialPadd(KEYS, WINDOW), transforms.RandSpatialCropd(KEYS, WINDOW)]
        steps += [transforms.RandFlipd(KEYS, 0.5, 0), transforms.RandScaleIntensityd("image", 0.1, 0.5)]
    return data.Dataset(files_of(split), transforms.Compose(steps))


class Segmenter(networks.nets.UNet):
    def forward(self, x: Tensor) -> Any:
        return self.model(x) if self.training else inferers.sliding_window_inference(x, WINDOW, 4, self.model)


def dice_of_each_class(logits: Tensor, label: Tensor) -> Tensor:
    found, true = (networks.one_hot(mask, CLASSES) for mask in (logits.argmax(1, keepdim=True), label))
    return metrics.compute_dice(found, true, include_background=False)


# What a sweep adds, with its imports above.
@dataclass(frozen=True)
class Config:
    learning_rate: float = 1e-2
    batch_size: int = 2
    width: int = 8


def network(config: Config, shape: tuple[int, ...]) -> Segmenter:
    return Segmenter(3, 1, CLASSES, [config.width * 2**level for level in range(3)], (2, 2), num_res_units=1)


def examples(_: None, split: str) -> tuple[list[str], data.Dataset]:
    return [one["image"].name.partition(".")[0] for one in files_of(split)], dataset_of(split)


def loss(network: Segmenter, config: Config, image: Tensor, label: Tensor) -> Tensor:
    return DICE_AND_CROSS_ENTROPY(network(image), label)


RECIPE = module_recipe("monai-unet", Config, network, examples, loss, dice_of_each_class, Objective("dice", "max"))
space = {"learning_rate": tune.loguniform(2e-3, 3e-2), "width": tune.choice([8, 16])}
if __name__ == "__main__":
    Sweep(RECIPE, None, space, {"full": Budget(trials=9, steps=450, first_rung=50, finalists=2, seeds=2)}).main()
