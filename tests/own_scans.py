"""A made-up hospital's scans: a bright disc and a dark square, under labels that are not 1 and 2."""

from types import SimpleNamespace

import nibabel
import numpy as np

DISC, SQUARE = 7, 300
SPACING = (0.5, 0.5, 3.0)


def scan(number):
    random = np.random.default_rng(number)
    x, y, _ = np.indices((40 + 2 * (number % 3), 36, 3)) - random.integers(-2, 3, (3, 1, 1, 1))
    mask = np.select([np.hypot(x - 12, y - 12) < 6, np.maximum(abs(x - 27), abs(y - 24)) < 5], [DISC, SQUARE])
    image = np.select([mask == DISC, mask == SQUARE], [900, 50], 400) + random.normal(0, 25, mask.shape)
    return image.astype(np.float32), mask.astype(np.int16)


def segmenter(disc=DISC, square=SQUARE, names=("disc", "square")):
    """Stands for a registered model that finds both shapes by their brightness, and gives them these labels."""
    classes = dict(sorted({0: "background", disc: names[0], square: names[1]}.items()))
    view = {"pixel_mm": 0.5, "clipped_percent": 0.5, "labels": [*classes]}
    settings = {"view": view, "classes": [*classes.values()], "channel": 0, "channels": 1, "axes": "RAS"}
    settings |= {"takes_placeholders": False, "is_sided": False}

    def predict(scan):
        return {"mask": np.select([scan["image"] > 650, scan["image"] < 225], [disc, square]).astype(np.uint16)}

    return SimpleNamespace(kind="scans", settings=settings, predict=predict)


def save(path, voxels, spacing=SPACING):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(voxels, np.diag([*spacing, 1])).to_filename(path)


def write(root, image="images/case_{}.nii.gz", mask="masks/case_{}.nii.gz", scans=9, labelled=6):
    for number in range(scans):
        for name, voxels in zip([image, mask][: 1 + (number < labelled)], scan(number), strict=False):
            save(root / name.format(f"{number:03d}"), voxels)
    return root
