"""Which sweep a command means. Trial counts, seeds to confirm and hardware are left out, so they may change.

A key that an identity lacks counts as None. So a new key that is None unless its feature is used leaves every
stored sweep as it was, and any other new key needs a value in the journal's migration.
"""

import hashlib
import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from medsweep.errors import SweepError
from medsweep.journal.facts import SCORING_RULES, Created, Fact
from medsweep.journal.segments import READS_AT_ONCE, has_segment, read_facts
from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state
from medsweep.plan.plan import Plan
from medsweep.plan.source import is_same_source
from medsweep.space.searchers import searcher_name
from medsweep.space.text import as_code
from medsweep.storage.layout import storage_root, sweep_folder
from medsweep_datasets import InputError

Identity = dict[str, Any]

_RESCORED = "-rescored"
_LONGEST_NAME = 100


def identify(plan: Plan) -> Created:
    """The first fact of the plan's sweep, should it be a new one."""
    identity = {
        "recipe": plan.recipe.name,
        "source": plan.source.hash,
        "space": plan.space.describe(),
        "data": plan.data.manifest.digest,
        "objective": plan.objective.name,
        "search": searcher_name(plan.search),
        "rungs": plan.budget.rungs,
        "seed": plan.seed,
    }
    name = plan.options.name
    created = Created(
        id=uuid.uuid4().hex,
        name=default_name(plan.script, identity, any_script=not plan.invocation.script) if name is None else name,
        script=plan.script,
        identity=identity,
        direction=plan.objective.direction,
        swept=plan.space.swept,
        data_name=plan.data.manifest.name,
        model_name=plan.model_name,
        compared_at=plan.compared_at,
    )
    if plan.options.resume_anyway and has_segment(sweep_folder(created.name), 0):
        state = read_state(created.name)
        if _needs_successor(state) and _changed_keys(state.identity, identity) == ["source"]:
            return replace(created, name=_successor(created.name), predecessor=created.name)
    return created


def default_name(script: str, identity: Identity, any_script: bool = False) -> str:
    """The script's name and a digest, or the name that the same sweep already has. A notebook takes any script's."""
    stem = re.sub(r"\W", "_", script)[:80]
    given = {key: value for key, value in identity.items() if value is not None}
    name = f"{stem}-{hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:8]}"
    if has_segment(sweep_folder(name), 0):
        return name
    stored = _first_facts((r"\w+" if any_script else stem) + "-[0-9a-f]{8}")
    return next((found for found, first in stored.items() if not _changed_keys(first.identity, identity)), name)


def source_to_accept(state: SweepState, identity: Identity, resume_anyway: bool) -> str | None:
    """Refuse to resume a sweep as something else. Returns the source hash, if it is new to the sweep."""
    recorded, name = state.identity, state.created.name
    changed = _changed_keys(recorded, identity)
    if not changed or (changed == ["source"] and resume_anyway):
        return None if recorded["source"] == identity["source"] else identity["source"]
    advice = "Use another --name"
    if changed == ["source"] and state.scoring_rules < SCORING_RULES:
        advice += ", or --resume-anyway to score its trials again by this release's rules"
        advice += f", as {_successor(name)}" * _needs_successor(state)
    elif changed == ["source"]:
        advice += ", or --resume-anyway to go on with the changed code"
    changes = "".join(f"\n  {difference}" for difference in differences_between(recorded, identity))
    raise InputError(f"The sweep {name} exists, and this command differs from it:{changes}\n{advice}.")


def why_new(created: Created) -> str | None:
    """How a new sweep differs from the most similar earlier one of its script."""
    if created.predecessor:
        return f"{created.predecessor} was scored by an earlier release's rules, so it goes on as {created.name}."
    earlier = [first for first in _first_facts(r"\w[\w.-]*").values() if first.script == created.script]
    if not earlier:
        return None
    nearest = min(earlier, key=lambda first: (len(differences_between(first.identity, created.identity)), -first.time))
    differences = differences_between(nearest.identity, created.identity) or ["only the name"]
    reason = f"This is a new sweep. It differs from {nearest.name} in: {'; '.join(differences)}."
    if _changed_keys(nearest.identity, created.identity) == ["source"]:
        reason += f" To go on with that one's trials instead, add --name {nearest.name} --resume-anyway."
    return reason


def _needs_successor(state: SweepState) -> bool:
    """Whether scoring it again would take an exported model's scores away."""
    return state.scoring_rules < SCORING_RULES and any(trial.is_exported for trial in state.trials.values())


def _successor(name: str) -> str:
    return name[: _LONGEST_NAME - len(_RESCORED)] + _RESCORED


def _first_facts(pattern: str) -> dict[str, Created]:
    """Of the stored sweeps with such a name. One that is damaged, newer or another user's is passed over."""
    sweeps = storage_root() / "sweeps"

    def first_fact(name: str) -> Fact | None:
        try:
            return read_facts(sweeps / name, segments=1)[0]
        except (InputError, SweepError):
            return None

    names = [name for name in sweeps.names() if re.fullmatch(pattern, name)]
    with ThreadPoolExecutor(READS_AT_ONCE) as readers:
        firsts = dict(zip(names, readers.map(first_fact, names), strict=True))
    return {name: first for name, first in firsts.items() if isinstance(first, Created)}


def _changed_keys(old: Identity, new: Identity) -> list[str]:
    changed = [key for key in {**new, **old} if old.get(key) != new.get(key)]
    return [key for key in changed if key != "source" or not is_same_source(old[key], new[key])]


def differences_between(old: Identity, new: Identity) -> list[str]:
    """For a person, each as WHAT, OLD -> NEW."""
    differences = []
    for key in _changed_keys(old, new):
        if key == "space":
            names = sorted(name for name in {*old[key], *new[key]} if old[key].get(name) != new[key].get(name))
            differences += [f"{name}, {_entry(old[key], name)} -> {_entry(new[key], name)}" for name in names]
        elif key in ("source", "data"):
            what = "the model's source code" if key == "source" else "the data digest"
            differences.append(f"{what}, {_short(old[key])} -> {_short(new[key])}")
        else:
            differences.append(f"the {key}, {old.get(key)} -> {new.get(key)}")
    return differences


def _short(digests: str) -> str:
    return "+".join(digest[:8] for digest in digests.split("+"))


def _entry(space: dict[str, Any], name: str) -> str:
    return as_code(space[name]) if name in space else "default"
