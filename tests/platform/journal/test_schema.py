import json
from dataclasses import MISSING, fields

from medsweep.journal import schema
from medsweep.journal.facts import Evaluated, Fact
from medsweep.journal.segments import read_facts, segment_count, write_segment
from medsweep.journal.state import MODEL_ROW, PAPER_ROW, WINNER_ROW
from medsweep.storage.layout import open_folder

# What stored journals hold. An op may gain a field, which then needs a default.
REQUIRED_FIELDS = {
    "create": "id name script identity direction swept data_name model_name",
    "start": "trials seeds command provenance",
    "inherit": "",
    "draw": "trial config seed",
    "report": "trial step state",
    "time_out": "limit",
    "retry": "trial",
    "lose_weights": "trial",
    "track": "trial run_id",
    "choose": "candidate trials model_trial",
    "evaluate": "split rows",
    "measure": "trial split rows untrained metrics size",
    "picture": "trial",
    "export": "trial reproduced",
    "register": "model_uri run_id champion",
    "end": "state",
}


def test_every_fact_has_an_op_code_and_needs_no_field_that_stored_journals_lack():
    assert set(schema.FACT_OF_OP.values()) == set(Fact.__subclasses__())
    for op, required in REQUIRED_FIELDS.items():
        without_default = [f.name for f in fields(schema.FACT_OF_OP[op]) if f.default is f.default_factory is MISSING]
        assert without_default == required.split()


def test_results_are_stored_by_key_and_read_by_label(tmp_path):
    labels = [WINNER_ROW, MODEL_ROW, PAPER_ROW, "model", "baseline:odd"]
    evaluated = Evaluated("test", {label: {"values": [number]} for number, label in enumerate(labels)})
    write_segment(open_folder(tmp_path), 0, [evaluated])
    (stored,) = json.loads((tmp_path / "journal/00000000.json").read_text())["facts"]
    keys = ["winner", "model", "paper", "baseline:model", "baseline:baseline:odd"]
    assert (stored["op"], list(stored["rows"])) == ("evaluate", keys)

    (tmp_path / "journal/Thumbs.db").touch()
    assert read_facts(open_folder(tmp_path), segment_count(open_folder(tmp_path))) == [evaluated]
