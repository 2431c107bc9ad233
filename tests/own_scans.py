"""A made-up hospital's scans: a bright disc and a dark square, under labels that are not 1 and 2."""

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


def save(path, voxels, spacing=SPACING):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(voxels, np.diag([*spacing, 1])).to_filename(path)


def write(root, image="images/case_{}.nii.gz", mask="masks/case_{}.nii.gz", scans=9, labelled=6):
    for number in range(scans):
        for name, voxels in zip([image, mask][: 1 + (number < labelled)], scan(number), strict=False):
            save(root / name.format(f"{number:03d}"), voxels)
    return root
