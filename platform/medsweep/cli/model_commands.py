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
        Path, Argument(metavar="INPUT", help="The publisher's files, one table of ICU stays, or NIfTI images.")
    ],
    out: Annotated[Path, Option(help="The folder for latents.csv, or for masks and indices.csv.")],
    stage: flags.Stage = None,
    synthesise: Annotated[
        bool, Option("--synthesise", help="SDTNet: also make each ED volume's contraction, as NIfTI and GIF.")
    ] = False,
    pathology: Annotated[str | None, Option(help="For synthesis, where no Info.cfg gives the Group.")] = None,
    stay: flags.Stay = None,
    time: flags.Time = None,
    day: flags.Day = None,
    variable: flags.Variable = None,
    value: flags.Value = None,
    time_unit: flags.TimeUnit = None,
    dates: flags.Dates = None,
    max_gap: flags.MaxGap = None,
    ignore: flags.Ignore = None,
    overwrite: flags.Overwrite = False,
) -> None:
    """Run a registered model on raw files. A table is taken to be laid out as its training table was."""
    if not raw.exists():
        raise InputError(f"{raw} does not exist.")
    model = _load(given)
    if model.kind == "arrays":
        raise InputError(
            f"{given} takes arrays, and no files. Load it with mlflow.pyfunc.load_model. "
            "A module_recipe on ICU data gives a model that reads files if it has raw_units=True."
        )
    columns: dict[str, object] = {"stay": stay, "time": time, "day": day, "variable": variable, "value": value}
    columns |= {"time_unit": time_unit, "dates": dates, "max_gap": max_gap, "ignore": ignore}
    job = f"predict with the model {model.id} on {raw.resolve()}"
    reader = READERS[model.source]
    options = reader.own_options(stage=stage, synthesise=synthesise, pathology=pathology, **columns)
    with writing(out, job, overwrite) as output, counting() as progress:
        lines = reader.predict(model, raw, output, progress, **options)
    say("\n".join(lines))


def evaluate(
    given: Model,
    data: Annotated[str, Option(help="A DVC output (NAME or NAME@GIT_REV), or a folder or URI of shards.")],
    split: Annotated[Literal["test", "validation"], Option(help="Which of its patients to score.")] = "test",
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
