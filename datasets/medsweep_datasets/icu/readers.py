from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from medsweep_datasets.errors import InputError
from medsweep_datasets.outputs import Output
from medsweep_datasets.reader import Progress, Reader, flag_of
from medsweep_datasets.registered import RegisteredModel

if TYPE_CHECKING:
    from medsweep_datasets.icu.source import IcuSource
    from medsweep_datasets.shards.manifest import Manifest

SourceIn = Callable[[Path, str | None], "IcuSource"]  # of the raw files and --stage

_SCRIPT = "sweeps/dgpvae_hirid.py"
# The flags that say how to read tables of time series.
_COLUMNS = (
    *("more_files", "static", "outcomes", "stay", "time", "day", "variable", "value", "admission", "ignore"),
    *("max_gap", "time_unit", "dates", "time_format", "timezone", "missing", "decimal", "encoding"),
    *("label", "patient", "inputs", "categories", "until"),
)


def _hirid(raw: Path, stage: str | None) -> "IcuSource":
    from medsweep_datasets.icu.hirid import source_in

    return source_in(raw, stage)


def _physionet2012(raw: Path, stage: str | None) -> "IcuSource":
    from medsweep_datasets.icu.physionet2012 import SOURCE

    return SOURCE


def _prepare(source_in: SourceIn, raw: Path, out: Path, progress: Progress, **options: Any) -> "Manifest":
    from medsweep_datasets.icu.prepare import prepare

    source = source_in(raw, options.pop("stage", None))
    if options:
        raise InputError(
            f"{flag_of(min(options))} does not apply to preparing {source.name}. Your own table is `prepare table`."
        )
    return prepare(source, raw, out, progress)


def _prepare_table(raw: Path, out: Path, progress: Progress, **options: Any) -> "Manifest":
    from medsweep_datasets.icu.table.prepare import prepare

    return prepare(raw, out, progress, **options)


def _predict(
    source_in: SourceIn | None, model: RegisteredModel, raw: Path, output: Output, progress: Progress, **options: Any
) -> list[str]:
    from medsweep_datasets.icu.predict import predict

    source = source_in(raw, options.pop("stage", None)) if source_in else None
    return predict(source, model, raw, output, progress, **options)


def _simulate(out: Path, patients: int, seed: int, progress: Progress) -> None:
    from medsweep_datasets.icu.simulate import simulate

    simulate(out, patients, seed, progress)


HIRID = Reader(
    "hirid",
    _SCRIPT,
    "HiRID needs credentialed access: apply at https://physionet.org/content/hirid/1.1.1/ and "
    "download reference_data.tar.gz and imputed_stage/imputed_stage_parquet.tar.gz into one folder.",
    partial(_prepare, _hirid),
    partial(_predict, _hirid),
    _simulate,
    demo_size=1000,
    options=("stage", *_COLUMNS),
)
PHYSIONET2012 = Reader(
    "physionet2012",
    _SCRIPT,
    "PhysioNet 2012 is open: download set-a, set-b and their Outcomes files from "
    "https://physionet.org/content/challenge-2012/1.0.0/ into one folder.",
    partial(_prepare, _physionet2012),
    partial(_predict, _physionet2012),
    options=_COLUMNS,
)
TABLE = Reader(
    "table",
    _SCRIPT,
    "Name CSV, TSV, Parquet or .xlsx files or their folder, and their columns with --stay and --time.",
    _prepare_table,
    partial(_predict, None),
    options=(*_COLUMNS, "step", "concepts", "name", "split_file", "split_by"),
    is_published=False,
)
