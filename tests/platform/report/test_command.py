import random
import re
from dataclasses import replace

import pytest
from ray import tune

from medsweep import Budget
from medsweep.cli.app import main as medsweep
from medsweep.journal.facts import Chosen, Drawn, Evaluated, Reported
from medsweep.journal.status import read_state
from medsweep.pages.blocks import Table
from medsweep.report import winner
from medsweep_models import Score
from tests import tiny
from tests.journals import write_sweep
from tests.pages import WrittenPage


class NoiseTrial(tiny.TinyTrial):
    def score(self, split):
        return Score({"error": random.Random(f"{self.config.rate} {self.seed} {self.steps} {split}").random()})


@pytest.fixture
def report(command, tmp_path):
    def write(name):
        finished = command(medsweep, "medsweep", "report", name, "--out", tmp_path / "out")
        assert finished.status == 0, finished.output
        return WrittenPage(tmp_path / "out"), finished.output

    return write


@pytest.mark.slow
def test_a_clear_lead_is_reported_and_only_its_own_files_are_attached(run_sweep, report, home, icu_data, tmp_path):
    recipe = replace(tiny.UNREGISTERED_SWEEP.recipe, figures=tiny.figures)
    run_sweep(
        "--name",
        "s",
        "--steps",
        54,
        sweep=replace(tiny.SWEEP, recipe=recipe, space={"rate": tune.loguniform(1e-4, 3e-2)}),
    )
    (tmp_path / "out").mkdir()
    (tmp_path / "out/private.txt").touch()
    page, _ = report("s")
    status, test = home.status("s"), home.status("s")["results"]["test"]

    assert f"Configuration {status['winner']['trial']} won" in page.text
    mean = sum(test["winner"]["values"]) / 3
    assert page.table("results").iloc[0][["error", "low", "high"]].tolist() == pytest.approx(
        [mean, *test["winner"]["interval"]]
    )
    assert page.table("leads").loc["always zero", "lead"] == pytest.approx(test["always zero"]["values"][0] - mean)
    assert page.table("leads").loc["always zero", "verdict"] == "shown"
    assert "Mattered by more than chance: rate." in page.text
    record = page.table("record")["value"]
    assert (record["data digest"], record["openings of the test split"][:2]) == (icu_data.manifest.digest, "1,")
    seconds = sum(report.device_seconds for trial in read_state("s").trials.values() for report in trial.reports)
    assert seconds and float(record["device hours"].partition(",")[0]) == pytest.approx(seconds / 3600, rel=0.01)
    assert "weights, of" in page.text
    assert "--name s --steps 54" in page.text
    assert len(page.table("trials")) == len(status["trials"] + status["confirmations"])
    attached = {file.path for file in home.client.list_artifacts(status["parent_run_id"], "report")}
    assert attached == {"report/report.html", "report/tables", "report/figures"}


@pytest.mark.slow
def test_added_seeds_reach_the_verdict_and_the_command_that_repeats_the_sweep(run_sweep, report, home):
    flags = ["--name", "s", "--set", "rate=0.03", "--trials", 1]
    run_sweep(*flags, "--confirm", 1)
    assert set(report("s")[0].table("leads")["verdict"]) == {"not shown"}
    before = home.status("s")
    run_sweep(*flags, "--confirm", 3)
    run_sweep(*flags, "--confirm", 1)
    page, _ = report("s")
    assert page.table("results").loc["winner", "seeds"].tolist() == [3, 3]
    assert set(page.table("leads")["verdict"]) == {"shown"}
    assert "--trials 1 --confirm 3\n" in page.text
    assert (home.status("s")["winner"], home.status("s")["test_openings"]) == (before["winner"], 1)


@pytest.mark.slow
def test_a_lead_of_pure_noise_is_not_shown(run_sweep, report):
    recipe = replace(tiny.UNREGISTERED_SWEEP.recipe, build=NoiseTrial, baselines=())
    budget = Budget(trials=18, steps=9, first_rung=3, finalists=4, seeds=3)
    run_sweep("--name", "s", sweep=replace(tiny.SWEEP, recipe=recipe, presets={"full": budget}))
    page, _ = report("s")
    assert re.search(r"over the runner-up, \w+, is not shown", page.text)
    assert "lead is shown" not in page.text
    assert "No parameter's effect is more than chance" in page.text


def test_the_best_of_several_lucky_finalists_is_seldom_shown_to_lead(home):
    """The worst case: a seed scores the same on validation and on test."""
    write_sweep("s", {"x": tune.uniform(0, 1)}, lambda *_: 0, trials=1)
    draws, verdicts = random.Random(0), []
    for _ in range(300):
        state, seeds = read_state("s"), {name: [draws.gauss() for _ in range(3)] for name in ("paper", *"abcde")}
        for name, values in seeds.items():
            for number, value in enumerate(values):
                state.apply(Drawn(f"{name}{number}", {"x": 0.5}, number, candidate=name))
                state.apply(Reported(f"{name}{number}", 90, "completed", metrics={"score": value}))
        best = max(seeds, key=lambda name: sum(seeds[name]))
        rows = {"winner": seeds[best], "paper's configuration": seeds["paper"]}
        shared = {"interval": None, "metrics": {}, "is_seeded": True, "paired_error": None}
        state.apply(Chosen(best, [], f"{best}0"))
        state.apply(Evaluated("test", {name: {"values": values, **shared} for name, values in rows.items()}))
        verdicts += [b.rows[0][-1] for b in winner.section(state) if isinstance(b, Table) and b.name == "leads"]
    assert len(verdicts) > 200
    assert verdicts.count("shown") / len(verdicts) < 0.05


@pytest.mark.parametrize("trials", [0, 1, 30])
def test_an_unfinished_sweep_has_a_report_with_its_names_as_text(home, report, trials):
    space = {"<script>": tune.choice(["=1+1", "$a_b%", [1, 2]]), "x": tune.uniform(0, 1)}
    write_sweep("s", space, lambda config, *_: config["x"], trials, objective="$_", is_finished=False)
    page, output = report("s")
    assert ("There is no confirmed winner yet" if trials else "no trial has a score") in page.text
    assert "script" not in page.tags
    assert "medsweep sync s" in output


@pytest.mark.parametrize("name", ["../s", "/tmp/s", "..", "s/../../x", "<script>"])
def test_a_name_cannot_leave_the_storage(command, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    finished = command(medsweep, "medsweep", "report", name)
    assert (finished.status, set(tmp_path.rglob("*"))) == (2, before)
    assert "cannot name a sweep" in finished.output
