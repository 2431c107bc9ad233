"""Finished sweeps with a made-up score, which have yet to reach MLflow. Their model is the one kept in format 1."""

from pathlib import Path

from medsweep.journal.facts import SCORING_RULES, Chosen, Created, Drawn, Ended, Evaluated, Exported, Reported, Started
from medsweep.journal.segments import segment_count, write_segment
from medsweep.journal.state import MODEL_ROW, WINNER_ROW
from medsweep.journal.status import read_state
from medsweep.report.card import card_heading
from medsweep.storage.layout import CARD_FILE, model_folder, sweep_folder

MODEL = Path(__file__).with_name("formats") / "version_1/storage/sweeps/kept/models/t0000-seed0"


def start_sweep(name, digest="a" * 64, direction="max", rules=SCORING_RULES):
    identity = {"recipe": "r", "source": "0", "space": {}, "data": digest, "objective": "score"}
    identity |= {"search": "random", "rungs": [1], "seed": 0}
    created = Created(f"id-{name}", name, "script", identity, direction, [], "simulated", "m", scoring_rules=rules)
    add_facts(name, created, Started(1, 0, "python script.py", {"data_digest": digest}, scoring_rules=rules))


def add_facts(name, *facts):
    write_segment(sweep_folder(name), segment_count(sweep_folder(name)), facts)


def add_winner(name, score):
    trial = f"t{len(read_state(name).trials):04d}"
    row = {"values": [score], "interval": None, "metrics": {"score": score}, "is_seeded": True, "paired_error": 0.0}
    rows = {WINNER_ROW: row, MODEL_ROW: row}
    add_facts(
        name,
        Drawn(trial, {}, 0, draw={}),
        Reported(trial, 1, "completed", metrics={"score": score}),
        Chosen(trial, [trial], trial),
        Evaluated("validation", rows),
        Evaluated("test", rows, 1),
        Exported(trial, score),
        Ended("finished"),
    )
    model = model_folder(sweep_folder(name), trial)
    for file in MODEL.rglob("*"):
        if file.is_file():
            model.write(file.relative_to(MODEL).as_posix(), file.read_bytes())
    model.write(CARD_FILE, card_heading(read_state(name), None, "").encode())


def finished_sweep(name, score, **about):
    start_sweep(name, **about)
    add_winner(name, score)
