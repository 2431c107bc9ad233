"""What the stored sweeps make of a command: the one that it resumes, or continues with more steps."""

import re
from dataclasses import replace

from medsweep.command_text import amended, has_option
from medsweep.journal.facts import Created
from medsweep.journal.status import first_facts, read_state
from medsweep.journal.summary import summary_of
from medsweep.plan.identity import changed_keys, differences_between, identity_of, suffixed, unnamed_sweeps
from medsweep.plan.plan import Plan
from medsweep.plan.source import is_same_source
from medsweep.search.searchers import SEARCHES
from medsweep.storage.layout import sweep_folder

_OF_THE_MODEL = {"recipe", "source", "data", "pretrained"}


def as_recorded(plan: Plan) -> Plan:
    """A command that leaves the searcher or the scheduler to the default goes on with those of its sweep."""
    name, identity = plan.options.name, identity_of(plan)
    stored = (
        unnamed_sweeps(plan.script, not plan.invocation.script)
        if name is None
        else first_facts(re.escape(name) + r"(-\d+)*")
    )

    def differences(first: Created) -> set[str]:
        free = {key for key in plan.by_default if name or key in first.by_default}
        free -= {"search"} if first.identity["search"] not in SEARCHES else set()
        return {*changed_keys(first.identity, identity)} - free - ({"source"} if first.name == name else set())

    lengths = _of_other_lengths(plan, [first for first in stored if differences(first) == {"rungs"}])
    same = [first for first in stored if not differences(first) and name in (None, first.name)]
    same += [first for first in lengths if _steps(first) == plan.budget.steps and first.is_continuation]
    if same:
        return _taking_up(plan, same[0], name and same[0].name)
    shorter = [first for first in lengths if _steps(first) < plan.budget.steps and _can_continue(first, plan)]
    if shorter and plan.options.steps and not plan.options.no_reuse:
        successor = name and suffixed(name, f"-{plan.budget.steps}")
        return replace(_taking_up(plan, shorter[-1], successor), continues=shorter[-1].name)
    return plan


def why_new(created: Created, command: str) -> list[str]:
    """How a new sweep differs from the most similar earlier one of its script, and which one it could build on."""
    if created.is_continuation:
        steps = f"{_steps(created):,} steps"
        return [f"This continues the best trials of {created.predecessor} to {steps}, as {created.name}."]
    if created.predecessor:
        return [f"{created.predecessor} was scored by an earlier release's rules, so it goes on as {created.name}."]
    stored, lines = [first for first in first_facts() if first.name != created.name], []
    if earlier := [first for first in stored if first.script == created.script]:
        nearest = min(earlier, key=lambda first: len(differences_between(first.identity, created.identity)))
        differences = differences_between(nearest.identity, created.identity) or ["only the name"]
        lines.append(f"This is a new sweep. It differs from {nearest.name} in: {'; '.join(differences)}.")
        if changed_keys(nearest.identity, created.identity) == ["source"]:
            lines[-1] += f" To go on with that one's trials instead, add --name {nearest.name} --resume-anyway."
    related = (first.name for first in stored if is_related(first, created) and _has_searched(first))
    if created.swept and not created.identity.get("warm_start") and (name := next(related, None)):
        lines.append(f"{name} swept the same model on the same data. To build on it, in place of this sweep, run:")
        renamed = {"name": suffixed(created.name, "-warm")} if has_option(command, "name") else {}
        lines.append(f"  {amended(command, (), warm_start=[name], **renamed)}")
    return lines


def is_related(first: Created, other: Created) -> bool:
    """Whether both train the same recipe, with the same code, from the same start, on the same data."""
    return _OF_THE_MODEL.isdisjoint(changed_keys(first.identity, other.identity))


def _of_other_lengths(plan: Plan, stored: list[Created]) -> list[Created]:
    """Those that the same command began with another --steps, and their continuations, shortest first."""
    family: dict[str, Created] = {}
    for first in sorted(stored, key=_steps):
        if plan.options.name is not None:
            is_root = first.name == plan.options.name
        else:
            is_root = first.identity["rungs"] == plan.preset.overridden(steps=_steps(first)).rungs
        if is_root or (first.is_continuation and first.predecessor in family):
            family[first.name] = first
    return list(family.values())


def _taking_up(plan: Plan, first: Created, name: str | None) -> Plan:
    identity = first.identity
    return replace(
        plan,
        search=identity["search"] if "search" in plan.by_default else plan.search,
        scheduler=identity.get("scheduler", plan.scheduler),
        budget=replace(plan.budget, first_rung=identity["rungs"][0], kept_rungs=tuple(identity["rungs"])),
        options=replace(plan.options, name=name),
    )


def _can_continue(first: Created, plan: Plan) -> bool:
    state = read_state(first.name)
    is_current = not state.has_outdated_scores and is_same_source(state.identity["source"], plan.source.hash)
    has_searched = state.ended and state.ended.state != "interrupted"  # even if no finalist met its bounds
    states = {trial.state for trial in state.trials.values()}
    return bool(is_current and has_searched and "completed" in states and states.isdisjoint(("running", "paused")))


def _has_searched(first: Created) -> bool:
    return bool(first.swept and (summary := summary_of(sweep_folder(first.name))) and summary.validation)


def _steps(first: Created) -> int:
    return first.identity["rungs"][-1]
