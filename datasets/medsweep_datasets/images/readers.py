from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medsweep_datasets.outputs import Output
from medsweep_datasets.reader import Progress, Reader
from medsweep_datasets.registered import RegisteredModel

if TYPE_CHECKING:
    from medsweep_datasets.shards.manifest import Manifest


def _prepare(name: str, raw: Path, out: Path, progress: Progress, **options: Any) -> "Manifest":
    from medsweep_datasets.images import cars3d, dsprites, shapes3d, smallnorb, sprites
    from medsweep_datasets.images.prepare import prepare

    sources = (sprites.SOURCE, dsprites.SOURCE, shapes3d.SOURCE, cars3d.SOURCE, smallnorb.SOURCE)
    return prepare(next(source for source in sources if source.name == name), raw, out, progress, **options)


def _predict(model: RegisteredModel, raw: Path, output: Output, progress: Progress, **options: Any) -> list[str]:
    from medsweep_datasets.images.predict import predict

    return predict(model, raw, output, progress, **options)


def _reader(name: str, how_to_get: str, demo_size: int = 0) -> Reader:
    script = "sweeps/image_benchmark.py"
    return Reader(name, script, how_to_get, partial(_prepare, name), _predict, demo_size=demo_size, options=("series",))


IMAGE_SETS = (
    _reader("sprites", "", demo_size=1000),
    _reader("dsprites", "dSprites is open: download its .npz from https://github.com/deepmind/dsprites-dataset."),
    _reader("shapes3d", "Shapes3D is open: download 3dshapes.h5 from https://github.com/deepmind/3d-shapes."),
    _reader("cars3d", "Cars3D comes in http://www.scottreed.info/files/nips2015-analogy-data.tar.gz."),
    _reader(
        "smallnorb",
        "SmallNORB is free for research: download its six files from "
        "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/ into one folder.",
    ),
)
