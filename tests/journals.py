"""Journals of made-up sweeps, with the verdicts of a synchronous ASHA."""

import numpy as np

from medsweep.journal.facts import Created, Drawn, Ended, Reported, Started
from medsweep.journal.segments import write_segment
from medsweep.space.description import describe
from medsweep.storage.layout import sweep_folder

RUNGS = [10, 30, 90]


def draw(entry, random):
    if hasattr(entry, "conditions"):
        return draw(entry.entry, random)
    if hasattr(entry, "count"):
        return sorted((entry.domain.sample(random_state=random) for _ in range(4)), reverse=True)
    return entry.sample(random_state=random) if hasattr(entry, "sample") else entry


def write_sweep(name, space, score, trials, seed=0, objective="score", is_finished=True):
    """`score(config, step, random)` is to be maximised."""
    random = np.random.default_rng(seed)
    identity = {"recipe": "made-up", "source": "0", "space": describe(space), "data": "0" * 64, "objective": objective}
    identity |= {"search": "random", "rungs": RUNGS, "seed": seed}
    swept = [name for name, entry in identity["space"].items() if isinstance(entry, dict)]
    facts = [
        Created("id", name, "script", identity, "max", swept, "simulated", "model"),
        Started(trials, 0, "python script.py", {"git_commit": "abc123"}),
    ]
    alive = {f"t{n:04d}": describe({key: draw(entry, random) for key, entry in space.items()}) for n in range(trials)}
    facts += [Drawn(trial, config, 0, draw=config) for trial, config in alive.items()]
    for before, rung in zip([0, *RUNGS], RUNGS if is_finished else RUNGS[:1], strict=False):
        scores = {trial: float(score(config, rung, random)) for trial, config in alive.items()}
        alive = {trial: alive[trial] for trial in sorted(scores, key=scores.get)[-max(1, len(scores) // 3) :]}
        for trial, value in scores.items():
            state = "completed" if rung == RUNGS[-1] else "running" if trial in alive else "pruned"
            losses = {"loss": [(step, random.random()) for step in range(before + 1, rung + 1)]}
            facts.append(Reported(trial, rung, state, losses, {objective: value}, None, "cpu float32", rung - before))
    facts += [Ended("finished")] * is_finished
    for number, start in enumerate(range(0, len(facts), 20)):
        write_segment(sweep_folder(name), number, facts[start : start + 20])
