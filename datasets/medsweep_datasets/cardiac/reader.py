from pathlib import Path
from typing import TYPE_CHECKING, Any

from medsweep_datasets.outputs import Output
from medsweep_datasets.reader import Progress, Reader
from medsweep_datasets.registered import RegisteredModel

if TYPE_CHECKING:
    from medsweep_datasets.shards.manifest import Manifest


def _prepare(raw: Path, out: Path, progress: Progress, **options: Any) -> "Manifest":
    from medsweep_datasets.cardiac.prepare import prepare

    return prepare(raw, out, progress, **options)


def _predict(model: RegisteredModel, raw: Path, output: Output, progress: Progress, **options: Any) -> list[str]:
    from medsweep_datasets.cardiac.predict import predict

    return predict(model, raw, output, progress, **options)


def _simulate(out: Path, patients: int, seed: int, progress: Progress) -> None:
    from medsweep_datasets.cardiac.simulate import simulate

    simulate(out, patients, seed, progress)


ACDC = Reader(
    "acdc",
    "sweeps/sdtnet_acdc.py",
    "ACDC is free for research: download it from "
    "https://www.creatis.insa-lyon.fr/Challenge/acdc/databases.html into one folder.",
    _prepare,
    _predict,
    _simulate,
    demo_size=20,
    options=("fold", "grid", "synthesise", "pathology", "accept_predicted"),
)
