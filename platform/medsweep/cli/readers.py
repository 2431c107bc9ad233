"""The one place where the platform names our data sets."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from medsweep_datasets.shards.manifest import Manifest

Progress = Callable[[str, int], None]


@dataclass(frozen=True)
class IcuReader:
    module: str
    how_to_get: str
    simulator: str | None = None
    sweep_script: str = "sweeps/dgpvae_hirid.py"
    demo_size: int = 1000

    def prepare(self, raw: Path, out: Path, progress: Progress) -> "Manifest":
        from medsweep_datasets.icu.prepare import prepare

        return prepare(self._source(), raw, out, progress)

    def simulate(self, out: Path, size: int, seed: int, progress: Progress) -> None:
        import_module(f"medsweep_datasets.icu.{self.simulator}").simulate(out, size, seed, progress)

    def model_inputs(self, raw: Path, dropped: Counter[str]) -> Iterator["pd.DataFrame"]:
        from medsweep_datasets.icu.model_input import model_inputs

        return model_inputs(self._source(), raw, dropped)

    def _source(self) -> Any:
        return import_module(f"medsweep_datasets.icu.{self.module}").SOURCE


READERS = {
    "hirid": IcuReader(
        "hirid",
        how_to_get="HiRID needs credentialed access: apply at https://physionet.org/content/hirid/1.1.1/ and "
        "download reference_data.tar.gz and imputed_stage/imputed_stage_parquet.tar.gz into one folder.",
        simulator="simulate",
    ),
    "physionet2012": IcuReader(
        "physionet2012",
        how_to_get="PhysioNet 2012 is open: download set-a, set-b and their Outcomes files from "
        "https://physionet.org/content/challenge-2012/1.0.0/ into one folder.",
    ),
}
