"""A sweep of format 1 goes on under today's code, and its scores are never taken for today's."""

import hashlib
import json
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from shutil import rmtree

import pytest
import torch

from medsweep.journal.facts import Drawn, Reported, WeightsLost
from medsweep.journal.segments import read_facts, segment_count
from medsweep.journal.status import read_state, status, sweep_names
from medsweep.space.configs import make_config
from medsweep.storage.checkpoints import latest_checkpoint
from medsweep.storage.layout import sweep_folder
from medsweep.storage.results import save_score
from medsweep_datasets import Shards
from medsweep_models import Baseline, Score, dgpvae
from tests import tiny
from tests.formats import small_sweep
from tests.records import Home

SMALL = small_sweep.sweep
UNREGISTERED = replace(SMALL, recipe=replace(SMALL.recipe, inference=None, figures=None))


@pytest.fixture
def released():
    return Path(__file__).with_name("version_1")


@pytest.fixture
def run(home_folder, command):
    def run(sweep, *flags, exit_status=0):
        where = [f"--data={home_folder}/shards/stays", "--in-process"]
        finished = command(sweep.main, "small_sweep.py", *where, *flags)
        assert finished.status == exit_status, finished.output
        return finished.output

    return run


def files_of(folder):
    """Without the cache that any listing of sweeps may add."""
    files = (file for file in folder.rglob("*.*") if file.suffix in (".json", ".safetensors"))
    return {file: file.read_bytes() for file in files if file != folder / "summary.json"}


def score_today(home, name, record):
    """Of the weights that format 1 stored."""
    config, data = make_config(dgpvae.Config, record.drawn.config), Shards(home / "shards/stays")
    trial = dgpvae.RECIPE.build(config, data, record.drawn.seed, torch.device("cpu"))
    trial.load(latest_checkpoint(sweep_folder(name), record.id, record.checkpoint)[1])
    return trial.score("validation").metrics["auroc"]


@pytest.mark.slow
def test_resume_anyway_scores_the_trials_again_in_a_new_sweep_and_leaves_the_old(kept, run):
    for segment in (kept / "storage/sweeps/kept/journal").iterdir():  # as if the paper's seeds had been flattered
        stored = json.loads(segment.read_text())
        for fact in stored["facts"]:
            if fact["fact"] == "Reported":
                fact["metrics"]["auroc"] = 2 + fact["trial"].startswith("paper")
        segment.write_text(json.dumps(stored))
    before, old = files_of(kept / "storage/sweeps/kept"), read_state("kept")
    assert "--resume-anyway to score its trials again" in run(UNREGISTERED, "--name=kept", exit_status=2)

    run(UNREGISTERED, "--name=kept", "--resume-anyway")
    new = read_state("kept-rescored")
    assert files_of(kept / "storage/sweeps/kept") == before
    assert (old.has_outdated_scores, new.has_outdated_scores) == (True, False)
    assert new.trials[new.chosen.model_trial].provenance["predecessor"] == "kept"
    for record in old.trials.values():
        inherited = new.trials[record.id]
        assert (inherited.drawn.config, inherited.state) == (record.drawn.config, record.state)
        assert inherited.score == (score_today(kept, "kept", record) if record.state == "completed" else None)
    assert all(report.metrics.get("auroc", 0) <= 1 for trial in new.trials.values() for report in trial.reports)
    means = {name: sum(seed.score for seed in seeds) for name, seeds in new.confirmations.items()}
    assert means[new.chosen.candidate] == max(means.values())
    assert new.model_score("validation") == new.trials[new.chosen.model_trial].score

    run(UNREGISTERED, "--name=kept", "--resume-anyway")
    assert (sweep_names(), status(read_state("kept-rescored"))) == (["kept", "kept-rescored"], status(new))


@pytest.mark.slow
def test_an_unfinished_sweep_with_lost_weights_goes_on_likewise(kept, run):
    sweep = kept / "storage/sweeps/kept"
    for segment in sorted((sweep / "journal").iterdir())[5:]:
        segment.unlink()
    old = read_state("kept")
    assert [trial.state for trial in old.trials.values()] == ["running", "completed", "pruned", "pruned"]
    rmtree(sweep / "checkpoints/t0001")

    run(UNREGISTERED, "--name=kept", "--resume-anyway", "--confirm=0", "--no-test")
    new = read_state("kept")
    assert (sweep_names(), new.ended.state) == (["kept"], "finished")
    assert [trial.is_ranked for trial in new.trials.values()] == [True, True, False, False]


def test_a_killed_sweep_gives_its_recorded_status(killed):
    expected = json.loads((killed / "expected/status.json").read_text())
    assert {trial["state"] for trial in expected["trials"]} == {"completed", "pruned", "running"}
    assert status(read_state("killed")).items() >= expected.items()


@pytest.mark.slow
def test_a_killed_sweep_keeps_its_trials_scores_them_again_and_registers_a_model(killed, run):
    old, flags = read_state("killed"), ["--name=killed", "--trials=12", "--steps=540"]
    ended = [trial for trial in old.trials.values() if trial.state != "running"]
    (running,) = (trial for trial in old.trials.values() if trial.state == "running")
    today = {trial.id: score_today(killed, "killed", trial) for trial in ended if trial.state == "completed"}
    assert any(score != old.trials[name].score for name, score in today.items())
    segments = files_of(killed / "storage/sweeps/killed/journal")
    assert "--resume-anyway" in run(SMALL, *flags, exit_status=2)

    run(SMALL, *flags, "--resume-anyway")
    new, sweep = read_state("killed"), sweep_folder("killed")
    assert (sweep_names(), new.ended.state, new.has_outdated_scores) == (["killed"], "finished", False)
    assert files_of(killed / "storage/sweeps/killed/journal").items() > segments.items()
    assert len(new.search_trials) == 12
    assert {trial.state for trial in new.trials.values()} == {"completed", "pruned"}
    for trial in ended:
        found = new.trials[trial.id]
        assert (found.drawn, found.state, found.step) == (trial.drawn, trial.state, trial.step)
        assert found.is_ranked == (trial.state == "completed")
    assert new.trials[running.id].drawn == running.drawn
    assert [report.step for report in new.trials[running.id].reports] == [running.checkpoint, 540]

    added = read_facts(sweep, segment_count(sweep), start=len(segments))
    assert not any(isinstance(fact, WeightsLost) for fact in added)
    before_confirming = takewhile(lambda fact: not (isinstance(fact, Drawn) and fact.candidate), added)
    scores = {fact.trial: fact.metrics.get("auroc") for fact in before_confirming if isinstance(fact, Reported)}
    assert scores.items() >= today.items()
    completed = {trial.id: scores[trial.id] for trial in new.search_trials if trial.state == "completed"}
    (finalist,) = new.confirmations.keys() - {"paper"}
    assert completed[finalist] == max(completed.values())

    (version,) = Home(killed).client.search_model_versions("tags.sweep = 'killed'")
    assert new.model_uri == f"models:/{version.name}/{version.version}" == "models:/dgpvae-made-up/1"


def constant(value):
    return Baseline(f"always {value}", lambda *arguments: Score({"error": float(value)}), seeded=False)


def test_a_sweep_with_results_and_no_model_gets_them_again_under_its_own_name(kept, run, hirid_folder):
    recipe = replace(tiny.RECIPE, inference=None, paper=None, baselines=(constant(1), constant(2)))
    sweep = replace(tiny.SWEEP, recipe=recipe)
    rate = {"type": "Float", "lower": 0.0001, "upper": 0.1, "sampler": {"type": "Float._LogUniform"}}
    identity = {"recipe": "tiny", "source": "of every file's text", "space": {"rate": rate}, "objective": "error"}
    identity |= {"data": Shards(hirid_folder).manifest.digest, "search": "random", "rungs": [3, 9, 27]}
    identity |= {"seed": 0}
    name = f"tiny-{hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]}"
    row = {"values": [0.25], "interval": [0.25, 0.25], "metrics": {"error": 0.25}, "is_seeded": True}
    about = {"direction": "min", "swept": ["rate"], "data_name": "made-up", "model_name": "tiny-made-up"}
    facts = [
        {"fact": "Created", "id": "id", "name": name, "script": "tiny", "identity": identity, **about},
        {"fact": "Started", "trials": 1, "seeds": 0, "command": "python tiny.py", "provenance": {}},
        {"fact": "Drawn", "trial": "t0000", "config": {"rate": 0.01}, "seed": 1, "draw": {"rate": 0.01}},
        {"fact": "Reported", "trial": "t0000", "step": 27, "state": "completed", "metrics": {"error": 0.25}},
        {"fact": "Chosen", "candidate": "t0000", "trials": ["t0000"], "model_trial": "t0000"},
        {"fact": "Evaluated", "split": "validation", "rows": {"winner": row, "winner's median seed": row}},
        {"fact": "Ended", "state": "finished"},
    ]
    sweep_folder(name).write("journal/00000000.json", json.dumps({"format_version": 1, "facts": facts}).encode())
    save_score(sweep_folder(name), "t0000", "validation", Score({"error": 0.25}))
    save_score(sweep_folder(name), "t0000-baseline0", "validation", Score({"error": 2.0}))  # once in the other order
    assert read_state(name).has_outdated_scores

    run(sweep, "--trials=1", "--confirm=0", "--no-test", f"--name={name}", "--resume-anyway", f"--data={hirid_folder}")
    state = read_state(name)
    assert (sweep_names(), state.has_outdated_scores) == (["kept", name], False)
    rows = state.results["validation"].rows
    trial = tiny.TinyTrial(tiny.Config(rate=0.01), Shards(hirid_folder), 1, "cpu")
    for _ in range(27):
        trial.step()
    assert rows["winner"]["values"] == [trial.score("validation").metrics["error"]]
    assert (rows["always 1"]["values"], rows["always 2"]["values"]) == ([1], [2])
