from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from medsweep import settings
from medsweep.cli.readers import READERS
from medsweep.display.console import say
from medsweep.display.counter import counting
from medsweep_datasets.errors import InputError, require_known_format


def predict(
    model_uri: Annotated[str, Argument(help="Such as models:/dgpvae-hirid@champion.")],
    raw: Annotated[
        Path, Argument(metavar="INPUT", help="The publisher's files, one table of ICU stays, or NIfTI images.")
    ],
    out: Annotated[Path, Option(help="The folder for latents.csv, or for masks and indices.csv.")],
    synthesise: Annotated[
        bool, Option("--synthesise", help="SDTNet: also make each ED volume's contraction, as NIfTI and GIF.")
    ] = False,
    pathology: Annotated[str | None, Option(help="For synthesis, where no Info.cfg gives the Group.")] = None,
) -> None:
    """Run a registered model on raw files."""
    if not raw.exists():
        raise InputError(f"{raw} does not exist.")
    source, wrapper = _load(model_uri)
    with counting() as progress:
        lines = READERS[source].predict(wrapper, raw, out, progress, synthesise=synthesise, pathology=pathology)
    say("\n".join(lines))


def _load(model_uri: str) -> tuple[str, Any]:
    """The model's data set, and its wrapper: MLflow's schema check is slow, and its errors quote the rows."""
    import mlflow

    from medsweep.registry.standalone import FORMAT_VERSION
    from medsweep.tracking.tracker import quiet_mlflow

    quiet_mlflow()
    settings.home().mkdir(parents=True, exist_ok=True)
    mlflow.set_tracking_uri(settings.tracking_uri())
    try:
        folder = mlflow.artifacts.download_artifacts(model_uri)
        metadata = mlflow.models.Model.load(folder).metadata or {}
    except (mlflow.exceptions.MlflowException, OSError) as error:
        raise InputError(
            f"Cannot load {model_uri} from {settings.tracking_uri()}: {error}\n"
            "`medsweep list` shows each sweep's model."
        ) from None
    # Checked before loading, since another tool's model may be a pickle.
    if metadata.get("source") not in READERS:
        raise InputError(
            f"{model_uri} was not trained on {' or '.join(READERS)}. Load it with mlflow.pyfunc.load_model."
        )
    require_known_format(model_uri, metadata.get("format_version"), FORMAT_VERSION)
    return metadata["source"], mlflow.pyfunc.load_model(folder).unwrap_python_model().wrapper
