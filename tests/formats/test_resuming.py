"""A sweep of format 1 goes on under today's code, and its scores are never taken for today's."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from shutil import copy, copytree, rmtree

import pytest
import torch

from medsweep.journal.status import read_state, status, sweep_names
from medsweep.space.configs import make_config
from medsweep.storage.checkpoints import latest_checkpoint
from medsweep.storage.layout import sweep_folder
from medsweep.storage.results import save_score
from medsweep_datasets import Shards
from medsweep_models import Baseline, Score, dgpvae
from tests import tiny
from tests.formats import small_sweep

SMALL = small_sweep.sweep
UNREGISTERED = replace(SMALL, recipe=replace(SMALL.recipe, inference=None, figures=None))


@pytest.fixture
def kept(tmp_path, monkeypatch, empty_database):
    monkeypatch.setenv("MEDSWEEP_HOME", str(tmp_path / "home"))
    kept = copytree(Path(__file__).with_name("version_1"), tmp_path / "home")
    copy(empty_database, kept)
    return kept


@pytest.fixture
def run(kept, monkeypatch, capsys):
    def run(sweep, *flags, script="small_sweep.py", exit_status=0):
        monkeypatch.setattr("sys.argv", [script, f"--data={kept}/shards/stays", "--in-process", *flags])
        with pytest.raises(SystemExit) as exit:
            sweep.main()
        output = "".join(capsys.readouterr())
        assert exit.value.code == exit_status, output
        return output

    return run


def files_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.*") if file.suffix in (".json", ".safetensors")}


def score_today(kept, record):
    """Of the weights that format 1 stored."""
    config, data = make_config(dgpvae.Config, record.drawn.config), Shards(kept / "shards/stays")
    trial = dgpvae.RECIPE.build(config, data, record.drawn.seed, torch.device("cpu"))
    trial.load(latest_checkpoint(sweep_folder("kept"), record.id, 18)[1])
    return trial.score("validation").metrics["auroc"]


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
        assert inherited.score == (score_today(kept, record) if record.state == "completed" else None)
    assert all(report.metrics.get("auroc", 0) <= 1 for trial in new.trials.values() for report in trial.reports)
    means = {name: sum(seed.score for seed in seeds) for name, seeds in new.confirmations.items()}
    assert means[new.chosen.candidate] == max(means.values())
    assert new.model_score("validation") == new.trials[new.chosen.model_trial].score

    run(UNREGISTERED, "--name=kept", "--resume-anyway")
    assert (sweep_names(), status(read_state("kept-rescored"))) == (["kept", "kept-rescored"], status(new))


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
