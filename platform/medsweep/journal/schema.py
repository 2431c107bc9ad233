"""How facts are stored. Op codes and row keys never change, whatever classes and labels are called."""

from dataclasses import asdict
from typing import Any

from medsweep.journal import facts
from medsweep.journal.facts import Fact
from medsweep.journal.state import MODEL_ROW, PAPER_ROW, WINNER_ROW

FORMAT_VERSION = 2

Record = dict[str, Any]  # an `op` and its fact's fields

FACT_OF_OP: dict[str, type[Fact]] = {
    "create": facts.Created,
    "start": facts.Started,
    "inherit": facts.Inherited,
    "learn": facts.Learnt,
    "draw": facts.Drawn,
    "report": facts.Reported,
    "promote": facts.Promoted,
    "prune": facts.Pruned,
    "progress": facts.Progressed,
    "exhaust": facts.Exhausted,
    "time_out": facts.OutOfTime,
    "retry": facts.Retried,
    "lose_weights": facts.WeightsLost,
    "track": facts.Tracked,
    "use": facts.Used,
    "choose": facts.Chosen,
    "evaluate": facts.Evaluated,
    "measure": facts.Measured,
    "picture": facts.FiguresStored,
    "export": facts.Exported,
    "register": facts.Registered,
    "end": facts.Ended,
}
_OP_OF_FACT = {kind: op for op, kind in FACT_OF_OP.items()}

BASELINE_PREFIX = "baseline:"  # then the name that its recipe gives it
_LABEL_OF_ROW = {"winner": WINNER_ROW, "model": MODEL_ROW, "paper": PAPER_ROW}
_ROW_OF_LABEL = {label: key for key, label in _LABEL_OF_ROW.items()}


def to_record(fact: Fact) -> Record:
    record = {"op": _OP_OF_FACT[type(fact)], **asdict(fact)}
    if isinstance(fact, facts.Evaluated):
        record["rows"] = {_ROW_OF_LABEL.get(label, BASELINE_PREFIX + label): row for label, row in fact.rows.items()}
    return record


def from_record(record: Record) -> Fact:
    fields = dict(record)
    kind = FACT_OF_OP[fields.pop("op")]
    if kind is facts.Evaluated:
        rows = fields["rows"].items()
        fields["rows"] = {_LABEL_OF_ROW.get(key, key.removeprefix(BASELINE_PREFIX)): row for key, row in rows}
    return kind(**fields)
