"""Which sweep a command means. Trial counts, seeds to confirm and hardware are left out, so they may change.

A key that an identity lacks counts as None. So a new key that is None unless its feature is used leaves every
stored sweep as it was, and any other new key needs a value in the journal's migration.
"""

import hashlib
import json
import re
import uuid
from dataclasses import replace
from typing import Any

from medsweep.journal.facts import SCORING_RULES, Created
from medsweep.journal.segments import has_segment
from medsweep.journal.state import SweepState
from medsweep.journal.status import first_facts, read_state
from medsweep.plan.plan import Plan
from medsweep.plan.source import is_same_source
from medsweep.search.tune_searcher import searcher_digest, searcher_name
from medsweep.space.text import as_code
from medsweep.storage.layout import sweep_folder
from medsweep_datasets import InputError

Identity = dict[str, Any]

_LONGEST_NAME = 100
_CALLED = {
    "require": "--require",
    "warm_start": "--warm-start",
    "schedule_steps": "the length of the optimiser's schedule",
    "pretrained": "the pretrained model",
}


def identity_of(plan: Plan) -> Identity:
    return {
        "recipe": plan.recipe.name,
        "source": plan.source.hash,
        "space": plan.space.describe(),
        "data": plan.data.manifest.digest,
        "objective": plan.objective.name,
        "require": [*map(str, plan.bounds)] or None,
        "search": searcher_name(plan.search),
        "search_settings": searcher_digest(plan.search),
        "scheduler": plan.scheduler,
        "warm_start": plan.warm_start or None,
        "rungs": plan.budget.rungs,
        "schedule_steps": plan.budget.steps if plan.recipe.takes_steps else None,
        "pretrained": plan.parent and plan.parent.name,
        "seed": plan.seed,
    }


def identify(plan: Plan) -> Created:
    """The first fact of the plan's sweep, should it be a new one."""
    identity = {key: value for key, value in identity_of(plan).items() if value is not None}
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
        predecessor=plan.continues,
        is_continuation=bool(plan.continues),
        by_default=list(plan.by_default),
        pretrained_data=list(plan.parent.data_seen) if plan.parent else [],
        pretrained_notes=list(plan.parent_notes),
    )
    if plan.options.resume_anyway and has_segment(sweep_folder(created.name), 0):
        state = read_state(created.name)
        if _needs_successor(state) and changed_keys(state.identity, identity) == ["source"]:
            return replace(created, name=_successor(created.name), predecessor=created.name)
    return created


def default_name(script: str, identity: Identity, any_script: bool = False) -> str:
    """The script's name and a digest, or the name that the same sweep already has. A notebook takes any script's."""
    given = {key: value for key, value in identity.items() if value is not None}
    name = f"{_stem(script)}-{hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:8]}"
    if has_segment(sweep_folder(name), 0):
        return name
    stored = unnamed_sweeps(script, any_script)
    return next((first.name for first in stored if not changed_keys(first.identity, identity)), name)


def unnamed_sweeps(script: str, any_script: bool) -> list[Created]:
    """The stored sweeps that have a default name."""
    return first_facts((r"\w+" if any_script else _stem(script)) + "-[0-9a-f]{8}")


def suffixed(name: str, suffix: str) -> str:
    return name[: _LONGEST_NAME - len(suffix)] + suffix


def _stem(script: str) -> str:
    return re.sub(r"\W", "_", script)[:80]


def source_to_accept(state: SweepState, identity: Identity, resume_anyway: bool) -> str | None:
    """Refuse to resume a sweep as something else. Returns the source hash, if it is new to the sweep."""
    recorded, name = state.identity, state.created.name
    changed = changed_keys(recorded, identity)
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


def _needs_successor(state: SweepState) -> bool:
    """Whether scoring it again would take an exported model's scores away."""
    return state.scoring_rules < SCORING_RULES and any(trial.is_exported for trial in state.trials.values())


def _successor(name: str) -> str:
    return suffixed(name, "-rescored")


def changed_keys(old: Identity, new: Identity) -> list[str]:
    changed = [key for key in {**new, **old} if old.get(key) != new.get(key)]
    if not (old.get("search_settings") and new.get("search_settings")):  # release 0.1.0 did not record them
        changed = [key for key in changed if key != "search_settings"]
    return [key for key in changed if key != "source" or not is_same_source(old[key], new[key])]


def differences_between(old: Identity, new: Identity) -> list[str]:
    """For a person, each as WHAT, OLD -> NEW."""
    differences = []
    for key in changed_keys(old, new):
        if key == "space":
            names = sorted(name for name in {*old[key], *new[key]} if old[key].get(name) != new[key].get(name))
            differences += [f"{name}, {_entry(old[key], name)} -> {_entry(new[key], name)}" for name in names]
        elif key in ("source", "data"):
            what = "the model's source code, or what that loads" if key == "source" else "the data digest"
            differences.append(f"{what}, {_short(old[key])} -> {_short(new[key])}")
        else:
            what = _CALLED.get(key, f"the {key.replace('_', ' ')}")
            differences.append(f"{what}, {old.get(key)} -> {new.get(key)}")
    return differences


def _short(digests: str) -> str:
    return "+".join(digest[:8] for digest in digests.split("+"))


def _entry(space: dict[str, Any], name: str) -> str:
    return as_code(space[name]) if name in space else "default"
