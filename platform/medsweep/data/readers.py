"""The one place where the platform names our data sets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from medsweep_datasets.errors import InputError
from medsweep_datasets.outputs import Output
from medsweep_datasets.registered import RegisteredModel

if TYPE_CHECKING:
    from medsweep_datasets.shards.manifest import Manifest

Progress = Callable[[str, int], None]

_FLAG_OF = {"inputs": "input"}
# The flags that say how to read a table of time series.
_COLUMNS = ("stay", "time", "day", "variable", "value", "time_unit", "dates", "max_gap", "ignore")


@dataclass(frozen=True)
class Reader:
    name: str
    package: str  # in medsweep_datasets, with the modules `prepare`, `predict` and `simulate`
    sweep_script: str
    how_to_get: str  # empty if it needs no raw files
    shares_package: bool = False  # then its own module has a SOURCE, which the shared functions take first
    demo_size: int = 0  # in patients or series; 0 if it can make up none
    options: tuple[str, ...] = ()  # the flags that only it understands
    is_published: bool = True  # then it has a stage in dvc.yaml

    def prepare(self, raw: Path, out: Path, progress: Progress, **options: Any) -> "Manifest":
        return self._function("prepare", raw, options)(raw, out, progress)

    def predict(
        self, model: RegisteredModel, raw: Path, output: Output, progress: Progress, **options: Any
    ) -> list[str]:
        return self._function("predict", raw, options)(model, raw, output, progress)

    def simulate(self, out: Path, size: int, seed: int, progress: Progress) -> None:
        self._module("simulate").simulate(out, size, seed, progress)

    def prepare_demo(self, out: Path, progress: Progress) -> None:
        with TemporaryDirectory() as raw:
            if self.how_to_get:
                self.simulate(Path(raw), self.demo_size, 0, progress)
            self.prepare(Path(raw), out, progress, series=None if self.how_to_get else self.demo_size)

    def _function(self, name: str, raw: Path, options: dict[str, Any]) -> Callable[..., Any]:
        given = {option: value for option, value in options.items() if value}
        if foreign := sorted(given.keys() - self.options):
            flag = _FLAG_OF.get(foreign[0], foreign[0].replace("_", "-"))
            raise InputError(f"--{flag} does not apply to {self.name}.")
        source = [self._source(raw, given.pop("stage", None))] if self.shares_package else []
        return partial(getattr(self._module(name), name), *source, **given)

    def _source(self, raw: Path, stage: str | None) -> Any:
        module = self._module(self.name)
        return module.source_in(raw, stage) if "stage" in self.options else module.SOURCE

    def _module(self, name: str) -> Any:
        return import_module(f"medsweep_datasets.{self.package}.{name}")


def _images(name: str, how_to_get: str, demo_size: int = 0) -> Reader:
    return Reader(name, "images", "sweeps/image_benchmark.py", how_to_get, True, demo_size, options=("series",))


READERS = {
    reader.name: reader
    for reader in (
        Reader(
            "hirid",
            "icu",
            "sweeps/dgpvae_hirid.py",
            "HiRID needs credentialed access: apply at https://physionet.org/content/hirid/1.1.1/ and "
            "download reference_data.tar.gz and imputed_stage/imputed_stage_parquet.tar.gz into one folder.",
            shares_package=True,
            demo_size=1000,
            options=("stage", *_COLUMNS),
        ),
        Reader(
            "physionet2012",
            "icu",
            "sweeps/dgpvae_hirid.py",
            "PhysioNet 2012 is open: download set-a, set-b and their Outcomes files from "
            "https://physionet.org/content/challenge-2012/1.0.0/ into one folder.",
            shares_package=True,
            options=_COLUMNS,
        ),
        Reader(
            "table",
            "icu.table",
            "sweeps/dgpvae_hirid.py",
            "Name one CSV, TSV or Parquet file, and its columns with --stay and --time.",
            options=(*_COLUMNS, "label", "patient", "inputs", "step", "concepts", "name"),
            is_published=False,
        ),
        Reader(
            "acdc",
            "cardiac",
            "sweeps/sdtnet_acdc.py",
            "ACDC is free for research: download it from "
            "https://www.creatis.insa-lyon.fr/Challenge/acdc/databases.html into one folder.",
            demo_size=20,
            options=("fold", "synthesise", "pathology", "accept_predicted"),
        ),
        Reader(
            "scans",
            "scans",
            "sweeps/sdnet_acdc.py",
            "Name a folder of NIfTI images with masks for some of them, or one in nnU-Net's layout.",
            options=("name", "patients", "channel", "field_mm", "accept_predicted"),
            is_published=False,
        ),
        _images("sprites", "", demo_size=1000),
        _images("dsprites", "dSprites is open: download its .npz from https://github.com/deepmind/dsprites-dataset."),
        _images("shapes3d", "Shapes3D is open: download 3dshapes.h5 from https://github.com/deepmind/3d-shapes."),
        _images("cars3d", "Cars3D comes in http://www.scottreed.info/files/nips2015-analogy-data.tar.gz."),
        _images(
            "smallnorb",
            "SmallNORB is free for research: download its six files from "
            "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/ into one folder.",
        ),
    )
}
