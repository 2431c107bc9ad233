"""The alias `champion`. Each version contests it once, and an alias that a user has set is never moved.

MLflow cannot compare and set an alias. So a contestant judges every version that is still open, sets the alias and
looks again, until nothing is left to change. The last to write has then seen all the others.
"""

from collections.abc import Mapping

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from medsweep.errors import SweepError
from medsweep.journal.facts import SCORING_RULES
from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state
from medsweep_datasets import InputError

CHAMPION = "champion"
ORIGIN_TAG = "medsweep_origin"
_CONTEST_TAG = "medsweep_contest"  # "open", and then "over"
_HOLDS_TAG = "medsweep_champion"  # whether medsweep put the alias here, and has not moved it since
_RULES_TAG = "scoring_rules"
_WAS_SET = f"The alias {CHAMPION} was set to version"

Versions = Mapping[int, ModelVersion]


def contestant_tags(state: SweepState) -> dict[str, object]:
    """What a new version must carry to be compared with others."""
    return {
        _CONTEST_TAG: "open",
        _RULES_TAG: min(state.scoring_rules, SCORING_RULES - 1) if state.has_outdated_scores else SCORING_RULES,
        "objective": " at ".join([state.objective, *(f"{k}={v}" for k, v in state.created.compared_at.items())]),
        "direction": state.created.direction,
        "validation": state.model_score("validation"),
    }


def is_original(version: ModelVersion) -> bool:
    """Whether a sweep registered it. A user's copy has the same tags."""
    return ORIGIN_TAG in version.tags and not str(version.source).startswith("models:/")


def contest_champion(client: MlflowClient, version: ModelVersion, direction: str) -> str:
    """Returns what became of the alias, and why."""
    name, number = version.name, int(version.version)
    holder, versions = _read(client, name)
    judged = {n for n, other in versions.items() if other.tags.get(_CONTEST_TAG) != "open"}
    if number in judged or number not in versions:
        return f"The alias {CHAMPION} is " + (f"on version {holder}." if holder else "not set.")

    placed = None
    while True:
        entrants = [n for n in sorted(versions) if n not in judged and is_original(versions[n])]
        is_users = holder is not None and holder != placed and _is_users_choice(holder, versions, direction)
        winner = holder if is_users else _best(holder, entrants, versions, direction)
        if winner == holder:
            break
        client.set_model_version_tag(name, str(winner), _HOLDS_TAG, "true")
        client.set_registered_model_alias(name, CHAMPION, str(winner))
        if holder is not None:
            client.set_model_version_tag(name, str(holder), _HOLDS_TAG, "false")
        placed = winner
        holder, versions = _read(client, name)
    for entrant in entrants:
        client.set_model_version_tag(name, str(entrant), _CONTEST_TAG, "over")
    for former in judged & versions.keys() - {holder}:  # should the alias return to it, that is a user's doing
        if versions[former].tags.get(_HOLDS_TAG) == "true":
            client.set_model_version_tag(name, str(former), _HOLDS_TAG, "false")

    if holder is None or holder == number:
        return f"{_WAS_SET} {number}."
    reason = "a user put it there" if is_users else _objection(version, versions[holder], direction)
    return f"The alias {CHAMPION} stays on version {holder}: {reason}. You can move it on MLflow's Models page."


def _read(client: MlflowClient, name: str) -> tuple[int | None, Versions]:
    """The alias's version and all the versions, as they were at one moment."""
    while True:
        holder = client.get_registered_model(name).aliases.get(CHAMPION)
        versions = {int(version.version): version for version in client.search_model_versions(f"name = {name!r}")}
        if holder == client.get_registered_model(name).aliases.get(CHAMPION):
            return int(holder) if holder and int(holder) in versions else None, versions


def _best(holder: int | None, entrants: list[int], versions: Versions, direction: str) -> int | None:
    for entrant in entrants:
        if holder is None or not _objection(versions[entrant], versions[holder], direction):
            holder = entrant
    return holder


def _objection(challenger: ModelVersion, holder: ModelVersion, direction: str) -> str | None:
    """Why the challenger does not take the alias, if it does not. `direction` serves where it has no such tag."""
    ours, theirs = challenger.tags, holder.tags
    our_rules, their_rules = (int(tags.get(_RULES_TAG, 1)) for tags in (ours, theirs))
    if our_rules != their_rules:
        return None if our_rules > their_rules else "it was scored by newer rules"
    if any(theirs.get(tag) != ours.get(tag) for tag in ("data_digest", "objective")) or "validation" not in theirs:
        return f"it was scored on other data, or not by {ours.get('objective')}"
    lead = float(ours["validation"]) - float(theirs["validation"])
    is_better = lead > 0 if ours.get("direction", direction) == "max" else lead < 0
    return None if is_better else f"its validation score, {float(theirs['validation']):.4f}, is no worse"


def _is_users_choice(holder: int, versions: Versions, direction: str) -> bool:
    version = versions[holder]
    if not is_original(version):
        return True
    if _HOLDS_TAG in version.tags or _CONTEST_TAG in version.tags:
        return version.tags.get(_HOLDS_TAG) != "true"

    # Format 1 did not record who set the alias. It is a user's if the contest would have ended otherwise.
    if sweep := _sweep_of(version):
        direction, uri = sweep.created.direction, f"models:/{version.name}/{holder}"
        outcomes = [r.champion for history in sweep.registrations.values() for r in history if r.model_uri == uri]
        if outcomes and not any(outcome.startswith(_WAS_SET) for outcome in outcomes):
            return True
    peers = [n for n in sorted(versions) if is_original(versions[n]) and _CONTEST_TAG not in versions[n].tags]
    return _best(None, peers, versions, direction) != holder


def _sweep_of(version: ModelVersion) -> SweepState | None:
    """None if it is not in this storage."""
    try:
        state = read_state(version.tags["sweep"])
    except (KeyError, InputError, SweepError):
        return None
    return state if version.tags[ORIGIN_TAG].startswith(state.created.id) else None
