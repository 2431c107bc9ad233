from pathlib import Path
from typing import TYPE_CHECKING, Any

from medsweep_datasets.outputs import Output
from medsweep_datasets.reader import Progress, Reader
from medsweep_datasets.registered import RegisteredModel

if TYPE_CHECKING:
    from medsweep_datasets.shards.manifest import Manifest


def _prepare(raw: Path, out: Path, progress: Progress, **options: Any) -> "Manifest":
    from medsweep_datasets.scans.prepare import prepare

    return prepare(raw, out, progress, **options)


def _predict(model: RegisteredModel, raw: Path, output: Output, progress: Progress, **options: Any) -> list[str]:
    from medsweep_datasets.scans.predict import predict

    return predict(model, raw, output, progress, **options)


SCANS = Reader(
    "scans",
    "sweeps/sdnet_acdc.py",
    "Name a folder of NIfTI images with masks for some of them, or a table of such files.",
    _prepare,
    _predict,
    options=("name", "patients", "channel", "field_mm", "pixel_mm", "accept_predicted"),
    is_published=False,
)
