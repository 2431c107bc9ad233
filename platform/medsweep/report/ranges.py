"""Where the winner lies in each range, and the space that follows from that."""

import math
from typing import Any

from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState, TrialRecord
from medsweep.pages.blocks import Block, Code, Finding, Table
from medsweep.report.commands import next_command
from medsweep.report.importance import Effect
from medsweep.report.parameters import Parameter
from medsweep.report.rows import setting
from medsweep.report.search_notes import earlier_peak, why_more_steps
from medsweep.space.budget import REDUCTION_FACTOR
from medsweep.space.text import as_code

_EDGE = 0.1  # of a range
_BEST_SHARE, _FEWEST_BEST = 0.2, 5


def section(state: SweepState, parameters: list[Parameter], effects: dict[str, Effect]) -> list[Block]:
    leaders = Ranking(state).leaders()
    if not (parameters and leaders):
        return []
    winner = state.trials[state.chosen.model_trial] if state.chosen else leaders[0]
    best = [winner, *leaders[: max(_FEWEST_BEST, round(_BEST_SHARE * len(leaders)))]]
    rows, at_an_edge, next_space, changed = [], [], [], {}
    for parameter in parameters:
        value = parameter.value(winner) if parameter.applies_to(winner) else "n/a"
        side, effect = _side(parameter, value), effects.get(parameter.name)
        mattered = effect is not None and effect.mattered
        domain, advice = parameter.domain, "keep"
        if side:
            at_an_edge.append(f"{parameter.name} ({'lower' if side < 0 else 'upper'})")
            domain = _extended(parameter, side)
            advice = "extend" + ("" if mattered else ", though no effect was shown")
            advice = "keep: it can go no further" if domain == parameter.domain else advice
        elif mattered and (domain := _narrowed(parameter, [*filter(parameter.applies_to, best)])) != parameter.domain:
            advice = "narrow to the best trials"
        if any(parameter.name in other.conditions for other in parameters) and domain != parameter.domain:
            domain, advice = parameter.domain, "keep: another setting depends on it"
        rows.append([parameter.label, as_code(parameter.domain or parameter.entry), setting(value), advice])
        next_space.append(f"    {parameter.name!r}: {as_code(parameter.described(domain))},")
        if domain != parameter.domain:
            changed[parameter.name] = as_code(parameter.described(domain))
    space = state.created.identity["space"]
    next_space += [f"    {name!r}: {as_code(space[name])}," for name in space if name not in state.created.swept]
    who = "winner" if state.chosen else "leader"
    answer = (
        f"The {who} is at or past an edge of: {', '.join(at_an_edge)}." if at_an_edge else f"The {who} is at no edge."
    )
    caption = "An edge is a range's outer tenth, or the first or last of three or more numbers."
    return [
        Finding(answer),
        Table("ranges", caption, ["parameter", "searched", who, "next"], rows),
        *_advice(state, changed),
        "Its space, for a script:" if state.is_finished else "A space to try next:",
        Code("\n".join(["{", *next_space, "}"])),
    ]


def _advice(state: SweepState, changed: dict[str, str]) -> list[Block]:
    if not (state.is_finished and state.started):
        return []
    reason, last = why_more_steps(state), state.created.identity["rungs"][-1]
    steps = REDUCTION_FACTOR * last if reason else earlier_peak(state)
    blocks: list[Block] = [Finding(f"{reason}, so try more steps.")] if reason else []
    return [
        *blocks,
        "The next sweep. It builds on this one, and leaves the test split closed until you drop --no-test.",
        Code(next_command(state, changed, steps)),
    ]


def _bounds(parameter: Parameter) -> tuple[float, float] | None:
    """The least and the most that can be drawn, on the scale that it is drawn on."""
    low, high = parameter.domain.get("lower"), parameter.domain.get("upper")
    if not (isinstance(low, int | float) and isinstance(high, int | float)):
        return None
    high -= parameter.domain["type"] == "Integer" and "q" not in parameter.domain["sampler"]
    has_an_inside = high - low >= 2 if parameter.domain["type"] == "Integer" else low < high
    return (_along(parameter, low), _along(parameter, high)) if has_an_inside else None


def _along(parameter: Parameter, value: float) -> float:
    return value if not parameter.is_log else math.log(value) if value > 0 else -math.inf


def _numbers(parameter: Parameter) -> list[float]:
    options = parameter.options
    return sorted(set(options)) if all(type(option) in (int, float) for option in options) else []


def _side(parameter: Parameter, value: float | str) -> int:
    """-1 at the lower edge, 1 at the upper, and otherwise 0."""
    if isinstance(value, str):
        return 0
    if bounds := _bounds(parameter):
        place = (_along(parameter, value) - bounds[0]) / (bounds[1] - bounds[0])
        return (place > 1 - _EDGE) - (place < _EDGE)
    numbers = _numbers(parameter)
    return (value >= numbers[-1]) - (value <= numbers[0]) if len(numbers) > 2 else 0


def _extended(parameter: Parameter, side: int) -> dict[str, Any]:
    """A range moves by half its width. A choice gains one more number, at the ratio of the two nearest."""
    if bounds := _bounds(parameter):
        shift = side * (bounds[1] - bounds[0]) / 2
        if parameter.domain["type"] == "Integer" and parameter.domain["lower"] >= 1:  # a count
            shift = max(shift, _along(parameter, 1) - bounds[0])
        elif not parameter.is_log and bounds[0] >= 0:
            shift = max(shift, -bounds[0])
        ends = [end + shift for end in bounds]
        if parameter.is_per_channel:  # the winner's other channels may lie at the far end
            far = int(side < 0)
            ends[far] = bounds[far]
        return _with_bounds(parameter, *ends) if shift else parameter.domain
    numbers = _numbers(parameter)
    edge, inner = numbers[::-side][:2]
    if min(edge, inner) <= 0:
        return _with_options(parameter, numbers if edge == 0 else sorted([*numbers, 2 * edge - inner]))
    beyond = edge * edge / inner
    beyond = max(1, round(beyond)) if isinstance(edge, int) and isinstance(inner, int) else float(f"{beyond:.3g}")
    return parameter.domain if beyond == edge else _with_options(parameter, sorted([*numbers, beyond]))


def _narrowed(parameter: Parameter, best: list[TrialRecord]) -> dict[str, Any]:
    if parameter.is_per_channel or not best:  # channels are meant to differ, and a median's range is not theirs
        return parameter.domain
    if bounds := _bounds(parameter):
        places = [_along(parameter, value) for trial in best if not isinstance(value := parameter.value(trial), str)]
        margin = _EDGE * (bounds[1] - bounds[0])
        return _with_bounds(parameter, max(bounds[0], min(places) - margin), min(bounds[1], max(places) + margin))
    taken = [trial.drawn.config.get(parameter.name) for trial in best]
    kept = [option for option in parameter.options if option in taken]
    return _with_options(parameter, kept) if kept else parameter.domain


def _with_bounds(parameter: Parameter, low: float, high: float) -> dict[str, Any]:
    domain, step = parameter.domain, parameter.domain["sampler"].get("q")
    ends = [math.exp(end) if parameter.is_log else end for end in (low, high)]
    if unit := step or (domain["type"] == "Integer" and 1):
        lower, upper = (round(round(end / unit) * unit, 12) for end in ends)
        return {**domain, "lower": max(lower, unit) if parameter.is_log else lower, "upper": upper + (not step)}
    return {**domain, "lower": float(f"{ends[0]:.3g}"), "upper": float(f"{ends[1]:.3g}")}


def _with_options(parameter: Parameter, options: list[Any]) -> dict[str, Any]:
    return {**parameter.domain, "grid_search" if "grid_search" in parameter.domain else "categories": options}
