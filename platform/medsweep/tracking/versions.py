"""A winner's model version. Safe to repeat after a crash at any point, and after whatever a user has done."""

from collections.abc import Callable, Sequence
from functools import partial

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from medsweep import settings
from medsweep.journal.facts import Registered
from medsweep.journal.state import SweepState
from medsweep.redaction import redacted
from medsweep.storage.folder import Folder
from medsweep.storage.layout import CARD_FILE
from medsweep.tracking.champion import ORIGIN_TAG, contest_champion, contestant_tags, is_original
from medsweep.tracking.content import within_limit
from medsweep.tracking.logged_model import link_model, log_model
from medsweep.tracking.refusals import if_deletable


def register_version(
    client: MlflowClient, state: SweepState, model: Folder, run_id: str, earlier: Sequence[Registered]
) -> Registered:
    """Registers the model of `state`'s winner, unless this tracker has it or a user has deleted it.

    `run_id` is its trial's run in this tracker, and `earlier` its registrations in any tracker.
    """
    assert state.chosen
    name, trial = state.created.model_name, state.trials[state.chosen.model_trial]
    origin = f"{state.created.id}-{trial.id}"
    registered = partial(Registered, run_id=run_id, trial=trial.id, tracker=_this_tracker())
    version = _only_version(client, origin, kept_number(earlier))
    if version is None and (here := [past for past in earlier if past.run_id == run_id]):
        return registered(here[-1].model_uri, champion="", is_deleted=True)

    if version is None and earlier and earlier[-1].is_deleted:  # its number must not pass to a later model
        create = partial(client.create_model_version, name, client.get_run(run_id).info.artifact_uri, run_id)
        if all(int(v.version) < kept_number(earlier) for v in client.search_model_versions(f"name = {name!r}")):
            client.delete_model_version(name, _numbered(client, name, create, kept_number(earlier)).version)
        return registered(earlier[-1].model_uri, champion="", is_deleted=True)

    logged = log_model(client, state, model, run_id)
    if version is None:
        create = partial(client.create_model_version, name, logged.artifact_location, run_id, model_id=logged.model_id)
        tags = {
            **trial.provenance,
            **contestant_tags(state),
            ORIGIN_TAG: origin,
            "sweep": state.created.name,
            "trial": trial.id,
            "seed": trial.drawn.seed,
            "test": state.model_score("test"),
            **({"pretrained": state.pretrained} if state.pretrained else {}),
        }
        description = within_limit(model.read(CARD_FILE).decode(), f"the model's `{CARD_FILE}`")
        version = _numbered(client, name, partial(create, tags=tags, description=description), kept_number(earlier))
        version = _only_version(client, origin, kept_number(earlier)) or version
    link_model(client, state, logged, version)
    champion = contest_champion(client, version, state.created.direction)
    return registered(f"models:/{version.name}/{version.version}", champion=champion)


def kept_number(earlier: Sequence[Registered]) -> int:
    """The version's first number at this tracker's address, or else anywhere. 0 if it has had none."""
    first = next((past for past in earlier if past.tracker == _this_tracker()), earlier[0] if earlier else None)
    return int(first.model_uri.rpartition("/")[2]) if first else 0


def _only_version(client: MlflowClient, origin: str, least: int) -> ModelVersion | None:
    """The first, from the number `least` on. A repeated request or a replaced driver may have made more, which go."""
    found = filter(is_original, client.search_model_versions(f"tags.{ORIGIN_TAG} = '{origin}'"))
    versions = sorted(found, key=lambda version: (int(version.version) < least, int(version.version)))
    for extra in versions[1:]:
        if int(extra.version) > int(versions[0].version):
            with if_deletable():
                client.delete_model_version(extra.name, extra.version)
    return next(iter(versions), None)


def create_model(client: MlflowClient, name: str) -> None:
    """Unless the registry has it."""
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        # A user who may create none is refused before MLflow looks for it.
        if error.error_code != "RESOURCE_ALREADY_EXISTS" and not client.search_registered_models(f"name = {name!r}"):
            raise


def _numbered(client: MlflowClient, name: str, create: Callable[[], ModelVersion], least: int) -> ModelVersion:
    """MLflow only counts upwards, so lower numbers are used up. An old URI then never leads to another model."""
    create_model(client, name)
    while int((version := create()).version) < least:
        client.delete_model_version(name, version.version)
    return version


def _this_tracker() -> str:
    return redacted(settings.tracking_uri())
