import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from medsweep.cli import reader_options as flags
from medsweep.console import counting, say, say_table
from medsweep.data.dvc_folders import close_dvc_folders
from medsweep_datasets.errors import InputError
from medsweep_datasets.outputs import writing_folder
from medsweep_datasets.reader import Reader, as_flags
from medsweep_datasets.readers import READERS
from medsweep_datasets.shards.destination import preparing

_SIMULATED = {name: reader for name, reader in READERS.items() if reader.simulate}


def prepare(
    data_set: Annotated[str, Argument(help=f"One of: {', '.join(READERS)}.")],
    out: Annotated[Path, Option(help="The folder for the shards.")],
    raw: Annotated[list[Path] | None, Argument(help="A folder or archive with the files, or your tables.")] = None,
    name: Annotated[str | None, Option(help="For your own data: its name, which joins the model's.")] = None,
    stage: flags.Stage = None,
    fold: Annotated[str | None, Option(help="For acdc: 0 (the default), 1, 2, authors or official.")] = None,
    grid: Annotated[str | None, Option(help="For acdc: heart (the default), or the SDTNet paper's: paper.")] = None,
    series: Annotated[int | None, Option(help="For images: training series. By default, the paper's.", min=1)] = None,
    static: flags.Static = None,
    outcomes: flags.Outcomes = None,
    stay: flags.Stay = None,
    time: flags.Time = None,
    day: flags.Day = None,
    variable: flags.Variable = None,
    value: flags.Value = None,
    time_unit: flags.TimeUnit = None,
    dates: flags.Dates = None,
    max_gap: flags.MaxGap = None,
    admission: flags.Admission = None,
    time_format: flags.TimeFormat = None,
    timezone: flags.Timezone = None,
    missing: flags.Missing = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    label: flags.Label = None,
    patient: flags.Patient = None,
    split_file: Annotated[
        Path | None, flags.for_tables("A table of each stay or patient and its split.", "FILE")
    ] = None,
    split_by: Annotated[str | None, flags.for_tables("Hold out whole sites by it or, by a date, the latest.")] = None,
    ignore: flags.Ignore = None,
    inputs: flags.Inputs = None,
    categories: flags.Categories = None,
    step: Annotated[str | None, flags.for_tables("The grid's step, such as 5m or 1d. By default, 1h.", "1h")] = None,
    concepts: Annotated[Path | None, flags.for_tables("A table of each variable and its concept.", "FILE")] = None,
    patients: Annotated[Path | None, flags.for_scans("A table of scan, patient and perhaps mask.", "FILE")] = None,
    channel: Annotated[int | None, flags.for_scans("Which of several channels to use. By default, 0.", "N")] = None,
    field_mm: Annotated[float | None, flags.for_scans("The width of the square that a model sees.", "MM")] = None,
    pixel_mm: Annotated[float | None, flags.for_scans("A model's pixel size. By default, the median.", "MM")] = None,
    accept_predicted: Annotated[
        bool, flags.for_scans("Take masks that `medsweep predict` wrote as the truth.", None, "--accept-predicted")
    ] = False,
    overwrite: flags.Overwrite = False,
    # DVC quotes a path for the shell only when it passes it as an option.
    raw_from_dvc: Annotated[list[Path] | None, Option("--raw", hidden=True)] = None,
) -> None:
    """Turn raw files into shards, split by patient."""
    reader = _one_of(READERS, data_set)
    given_options, paths = flags.for_readers(locals()), raw or raw_from_dvc or []
    if not reader.how_to_get:
        if paths:
            raise InputError(f"{reader.name} is drawn here and reads no files. Leave out {paths[0]}.")
        paths = [Path()]
    if not paths:
        raise InputError(f"Name the raw files: medsweep prepare {data_set} RAW --out DIR. {reader.how_to_get}")
    flags.require_paths(paths, reader.how_to_get)
    options = reader.own_options(**given_options, more_files=paths[1:])
    with preparing(out, overwrite, reader.name, as_flags(options)), counting() as progress:
        manifest = reader.prepare(paths[0], out, progress, **options)

    close_dvc_folders(out)
    say(f"Prepared {manifest.name}, digest {manifest.digest[:8]}")
    for note in manifest.notes:
        say(note)
    counts = manifest.counts
    say_table([["", *counts["train"]], *([split, *(f"{n:,}" for n in counts[split].values())] for split in counts)])
    _print_dropped(manifest.dropped)
    say(f"Sweep it with:\n  python {reader.sweep_script} --data {shlex.quote(str(out.resolve()))}")


def simulate(
    data_set: Annotated[str, Argument(help=f"One of: {', '.join(_SIMULATED)}.")],
    out: Annotated[Path, Option(help="A new folder for the files.")],
    patients: Annotated[int | None, Option("--patients", "--stays", help="By default, the demo's.", min=1)] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    overwrite: flags.Overwrite = False,
) -> None:
    """Make up patients, in the publisher's file layout."""
    reader = _one_of(_SIMULATED, data_set)
    assert reader.simulate
    patients = patients or reader.demo_size
    with writing_folder(out, f"the simulation of {reader.name}", overwrite) as folder, counting() as progress:
        reader.simulate(folder, patients, seed, progress)
    say(f"Simulated {patients:,} patients. Prepare them with:")
    say(f"  medsweep prepare {data_set} {shlex.quote(str(out))} --out data/{data_set}-simulated")


def _print_dropped(dropped: Mapping[str, int]) -> None:
    if lines := [f"  {count:,} {reason}" for reason, count in dropped.items() if count]:
        say("\n".join(["Left out:", *lines]))


def _one_of(readers: Mapping[str, Reader], name: str) -> Reader:
    if name.lower() not in readers:
        raise InputError(f"{name!r} is not one of: {', '.join(readers)}.")
    return readers[name.lower()]
