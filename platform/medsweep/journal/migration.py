"""Turns a record of format 1 into one of format 2, as it is read. No other code knows format 1."""

import ast
from contextlib import suppress
from typing import Any

from medsweep.journal.schema import BASELINE_PREFIX, Record

_OP_OF_CLASS = {
    "Created": "create",
    "Started": "start",
    "Drawn": "draw",
    "Reported": "report",
    "OutOfTime": "time_out",
    "Retried": "retry",
    "Tracked": "track",
    "Chosen": "choose",
    "Evaluated": "evaluate",
    "Measured": "measure",
    "Pictured": "picture",
    "Exported": "export",
    "Registered": "register",
    "Ended": "end",
}
_ROW_OF_LABEL = {"winner": "winner", "winner's median seed": "model", "paper's configuration": "paper"}
_SAMPLERS = {
    "Float._Uniform": "Uniform",
    "Float._LogUniform": "LogUniform",
    "Float._Normal": "Normal",
    "Integer._Uniform": "Uniform",
    "Integer._LogUniform": "LogUniform",
    "Categorical._Uniform": "Uniform",
}


def from_format_1(stored: dict[str, Any]) -> Record:
    record = dict(stored)
    record["op"] = op = _OP_OF_CLASS[record.pop("fact")]
    if op in ("create", "start"):
        record["scoring_rules"] = 1
    if op == "create":
        identity = record["identity"]
        record["identity"] = {**identity, "space": _space(identity["space"]), "scheduler": "stopping"}
        record["by_default"] = ["scheduler", *["search"] * (identity["search"] == "random")]
    if op == "evaluate":
        rows = record["rows"].items()
        record["rows"] = {_ROW_OF_LABEL.get(label, BASELINE_PREFIX + label): row for label, row in rows}
    return record


def _space(described: Any) -> Any:
    match described:
        case {"type": str(name)} if name in _SAMPLERS:
            return {**described, "type": _SAMPLERS[name]}
        case {"type": "Function", "func": source}:
            return {"type": "Function", "func": _function_in(source)}
        case dict():
            return {key: _space(item) for key, item in described.items()}
        case list():
            return [_space(item) for item in described]
    return described


def _function_in(lines: str) -> str:
    """Format 1 kept the whole lines around a function, such as those of its entry in a dict."""
    from medsweep_models.source.syntax import Function, parse  # late, since that package imports torch

    for whole in (lines, f"{{{lines}\n}}", f"call({lines}\n)"):
        with suppress(SyntaxError, StopIteration):
            return ast.unparse(next(node for node in ast.walk(parse(whole)) if isinstance(node, Function)))
    return lines
