from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from medsweep.cli import reader_options as flags
from medsweep.cli.readers import READERS
from medsweep.display.console import say
from medsweep.display.counter import counting
from medsweep_datasets.errors import InputError

if TYPE_CHECKING:
    from medsweep.registry.loading import LoadedModel

ModelUri = Annotated[str, Argument(help="Such as models:/dgpvae-hirid@champion.")]


def predict(
    model_uri: ModelUri,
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
) -> None:
    """Run a registered model on raw files. A table is taken to be laid out as its training table was."""
    if not raw.exists():
        raise InputError(f"{raw} does not exist.")
    model = _load(model_uri)
    if model.takes_arrays:
        raise InputError(
            f"{model_uri} takes arrays, and no files. Load it with mlflow.pyfunc.load_model. "
            "A module_recipe on ICU data gives a model that reads files if it has raw_units=True."
        )
    columns = {"stay": stay, "time": time, "day": day, "variable": variable, "value": value}
    columns |= {"time_unit": time_unit, "dates": dates}
    with counting() as progress:
        lines = READERS[model.source].predict(
            model.wrapper, raw, out, progress, stage=stage, synthesise=synthesise, pathology=pathology, **columns
        )
    say("\n".join(lines))


def evaluate(
    model_uri: ModelUri,
    data: Annotated[str, Option(help="A DVC output (NAME or NAME@GIT_REV), or a folder or URI of shards.")],
    split: Annotated[Literal["test", "validation"], Option(help="Which of its patients to score.")] = "test",
) -> None:
    """Score a registered model on another data set, and name any overlap with what it was trained on."""
    from medsweep.cli.data_option import open_data
    from medsweep.registry.evaluation import evaluate_model

    model = _load(model_uri)
    evaluate_model(model, open_data(data, model.source), split)


def _load(model_uri: str) -> "LoadedModel":
    from medsweep.registry.loading import load_registered

    return load_registered(model_uri, READERS)
