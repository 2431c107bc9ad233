import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from medsweep import settings
from medsweep.cli.data_commands import print_dropped
from medsweep.cli.readers import READERS
from medsweep.display.console import say
from medsweep.display.counter import counting
from medsweep_datasets.errors import InputError, require_known_format


def predict(
    model_uri: Annotated[str, Argument(help="Such as models:/dgpvae-hirid@champion.")],
    raw: Annotated[
        Path, Argument(metavar="INPUT", help="The publisher's files, or one table of stay, minute and the variables.")
    ],
    out: Annotated[Path, Option(help="The folder for latents.csv.")],
) -> None:
    """Run a registered model on raw files."""
    from medsweep_datasets.raw.export import to_spreadsheet_csv

    if not raw.exists():
        raise InputError(f"{raw} does not exist.")
    source, wrapper = _load(model_uri)
    dropped: Counter[str] = Counter()
    stays = 0
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch, counting() as progress:
        partial = Path(scratch, "latents.csv")
        with partial.open("w", encoding="utf-8") as file:
            for rows in READERS[source].model_inputs(raw, dropped):
                try:
                    latents = wrapper.predict(rows)
                except ValueError as error:
                    raise InputError(f"{raw}: {error}") from None
                file.write(to_spreadsheet_csv(latents, header=not stays))
                stays += rows["stay"].nunique()
                progress("stays encoded", stays)
        partial.replace(out / partial.name)
    print_dropped(dropped)
    say(f"Wrote the latents of {stays:,} stays to {out / partial.name}")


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
