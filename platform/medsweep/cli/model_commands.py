from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from medsweep.cli import reader_options as flags
from medsweep.console import counting, say
from medsweep_datasets.errors import InputError
from medsweep_datasets.outputs import writing
from medsweep_datasets.readers import READERS

if TYPE_CHECKING:
    from medsweep.export.loading import LoadedModel

Model = Annotated[
    str,
    Argument(metavar="MODEL", help="A sweep's name, a model's folder, or a URI such as models:/dgpvae-hirid@champion."),
]


def predict(
    given: Model,
    raw: Annotated[
        list[Path], Argument(metavar="INPUT...", help="The publisher's files, tables of ICU stays, or NIfTI images.")
    ],
    out: Annotated[Path, Option(help="The folder for latents.csv and risk.csv, or for masks and indices.csv.")],
    stage: flags.Stage = None,
    synthesise: Annotated[
        bool, Option("--synthesise", help="SDTNet: also make each ED volume's contraction, as NIfTI and GIF.")
    ] = False,
    pathology: Annotated[str | None, Option(help="For synthesis, where no Info.cfg gives the Group.")] = None,
    until: Annotated[
        str | None, Option(help="ICU: give every stay rows up to this time, even with nothing measured.", metavar="48h")
    ] = None,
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
    ignore: flags.Ignore = None,
    inputs: flags.Inputs = None,
    categories: flags.Categories = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Run a registered model on raw files. Tables are taken to be laid out as its training tables were."""
    given_options = flags.for_readers(locals())
    flags.require_paths(raw)
    model = _load(given)
    if model.kind == "arrays":
        raise InputError(
            f"{given} takes arrays, and no files. Load it with mlflow.pyfunc.load_model. "
            "A module_recipe on ICU or scan shards gives a model that reads files if it has raw_units=True."
        )
    job = f"predict with the model {model.id} on {', '.join(str(path.resolve()) for path in raw)}"
    reader = READERS[model.source]
    options = reader.own_options(**given_options, more_files=raw[1:])
    with writing(out, job, overwrite) as output, counting() as progress:
        lines = reader.predict(model, raw[0], output, progress, **options)
    say("\n".join(lines))


def evaluate(
    given: Model,
    data: Annotated[str, Option(help="A DVC output (NAME or NAME@GIT_REV), or a folder or URI of shards.")],
    split: Annotated[Literal["test", "validation", "all"], Option(help="Which of its patients to score.")] = "test",
) -> None:
    """Score a registered model on another data set, without any patient who trained or chose it."""
    from medsweep.cli.evaluation import evaluate_model
    from medsweep.data.resolve import open_data

    model = _load(given)
    evaluate_model(model, open_data(data, model.source, Path.cwd()), split)


def _load(given: str) -> "LoadedModel":
    from medsweep.export.loading import load_model
    from medsweep.report.card import origin_of
    from medsweep.tracking.resolve import resolve_model

    folder, label = resolve_model(given)
    model = load_model(folder, READERS)
    say(f"Using {label}, {origin_of(folder)}")
    return model
