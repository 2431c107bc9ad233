"""A sweep that builds on earlier ones: by a warm start, by their stored trials, or with more steps."""

import re
import shlex
import shutil
from dataclasses import dataclass, replace

import pytest
from ray import tune

from medsweep.command_text import Source, amended
from medsweep.export.readme import readme
from medsweep.journal.status import read_state, sweep_names
from medsweep.pages.blocks import Code
from medsweep.report.build import report_page
from medsweep.report.rows import trial_rows
from medsweep.workers.packs import PackOfOne
from tests import tiny

WIDER = "--set=rate=tune.loguniform(1e-4, 0.2)"


@pytest.fixture
def steps(monkeypatch):
    """The seed of every step that is really trained."""
    trained, train = [], PackOfOne.train

    def counting(self, count):
        trained.extend([self._trial.seed] * count)
        return train(self, count)

    monkeypatch.setattr(PackOfOne, "train", counting)
    return trained


def assert_scores_are_true(status, data):
    for trial in status["trials"] + status["confirmations"]:
        assert trial["score"] == pytest.approx(tiny.error_after(trial, data, "validation"))


def advice(name):
    blocks = (block for section in report_page(read_state(name)).sections.values() for block in section)
    return next(block.text for block in blocks if isinstance(block, Code))


def test_a_warm_start_keeps_the_winner_and_trains_nothing_twice(run_sweep, home, steps, icu_data):
    run_sweep("--name=first", "--no-test")
    first, earlier_seeds = home.status("first"), {trial["seed"] for trial in home.status("first")["trials"]}
    hint = run_sweep("--name=second", WIDER, "--dry-run").partition("first swept the same model")[2].splitlines()[1]
    assert hint.endswith("--warm-start first --name second-warm")
    steps.clear()
    output = run_sweep("--name=second", WIDER, "--warm-start", "first")

    second = home.status("second")
    winner, *others = second["trials"]
    assert winner["config"] == first["winner"]["config"] and "its winner is tried first" in output
    assert not {t["config"]["rate"] for t in others} & {t["config"]["rate"] for t in first["trials"]}
    reused = {t["candidate"] for t in second["confirmations"] if t.get("reused_from") == "first"}
    assert reused == {"t0000", "paper"} and not earlier_seeds & set(steps)
    assert len(steps) == sum(t["step"] for t in second["trials"] + second["confirmations"] if "reused_from" not in t)
    errors = [sum(status["results"]["validation"]["winner"]["values"]) for status in (first, second)]
    assert errors[1] <= errors[0] and second["winner"]["test"]
    assert_scores_are_true(second, icu_data)
    home.assert_tracked_once("second")


def test_a_warm_sweep_resumes_once_the_earlier_ones_are_deleted(run_sweep, medsweep, home):
    flags = ["--no-test", "--confirm=0"]
    for name in "ab":
        run_sweep(*flags, f"--name={name}", "--trials=3", "--set=rate=tune.uniform(0.3, 0.4)")
    assert "is outside this space" in run_sweep(*flags, "--name=c", "--trials=2", "--warm-start", "a", "b")
    medsweep("delete", "a", "--yes")
    run_sweep(*flags, "--name=c", "--trials=4", "--warm-start=b", "--warm-start=a")
    assert len(home.status("c")["trials"]) == 4
    run_sweep(*flags, "--trials=1", "--warm-start=b")
    medsweep("delete", "b", "--yes")
    run_sweep(*flags, "--name=b", "--trials=1")
    assert "an earlier sweep that was also called b" in run_sweep(*flags, "--trials=1", "--warm-start=b", status=2)


def test_an_export_gives_the_commands_that_it_built_on(run_sweep, medsweep):
    flags = ["--no-test", "--trials=4", "--confirm=0"]
    run_sweep(*flags, "--name=a")
    run_sweep(*flags, "--warm-start=a", "--name=b")
    run_sweep(*flags, "--warm-start=a", "--name=b", "--steps=50")
    run_sweep(*flags, "--warm-start=a", "--name=b", "--steps=60")
    state = read_state("b-60")
    commands = readme(state, None, None, True, False, []).split("```")[-2].splitlines()[1:]
    for name in sweep_names():
        medsweep("delete", name, "--yes")
    for command in commands:
        run_sweep(*shlex.split(command)[4:])
    again = read_state("b-60")
    assert trial_rows(again, again.search_trials) == trial_rows(state, state.search_trials)


def test_stored_scores_serve_without_their_weights_and_no_reuse_trains_all(run_sweep, home, steps, icu_data):
    flags = ["--set=rate=tune.grid_search([0.01, 0.02, 0.03, 0.04])", "--confirm=0"]
    run_sweep(*flags, "--name=first")
    shutil.rmtree(home.sweep_folder("first") / "checkpoints")
    steps.clear()
    run_sweep(*flags, "--name=second")
    assert len(steps) == 27  # the winner's, to be tested
    assert home.status("second")["winner"] == home.status("first")["winner"]
    steps.clear()
    run_sweep(*flags, "--name=third", "--no-reuse")
    assert len(steps) == sum(trial["step"] for trial in home.status("third")["trials"])
    steps.clear()
    run_sweep(*flags, "--name=longer", "--steps=50")
    assert len(steps) < sum(trial["step"] for trial in home.status("longer")["trials"])
    assert_scores_are_true(home.status("longer"), icu_data)


@pytest.mark.parametrize("flags", [["--name=s"], ["--scheduler=stopping"]])
def test_more_steps_continue_the_best_trials_in_a_sweep_of_their_own(run_sweep, home, steps, icu_data, flags):
    run_sweep(*flags, "--no-test")
    (name,) = sweep_names()
    before = home.status(name)
    steps.clear()
    assert f"This continues the best trials of {name} to 100 steps" in run_sweep(*flags, "--no-test", "--steps=100")

    (longer,) = {*sweep_names()} - {name}
    after = home.status(longer)
    assert home.status(name) == before and after["rungs"] == [3, 9, 27, 81, 100]
    assert [t["config"] for t in after["trials"]] == [t["config"] for t in before["trials"]]
    grown = [
        (old, new) for old, new in zip(before["trials"], after["trials"], strict=True) if new["step"] > old["step"]
    ]
    completed = sorted((t for t in before["trials"] if t["state"] == "completed"), key=lambda trial: trial["score"])
    assert all(old in completed for old, _ in grown) and all(
        best in [old for old, _ in grown] for best in completed[:2]
    )
    assert all(steps.count(new["seed"]) == new["step"] - 27 for _, new in grown)
    assert_scores_are_true(after, icu_data)
    home.assert_tracked_once(longer)
    steps.clear()
    assert "resumed" in run_sweep(*flags, "--no-test", "--steps=100") and not steps
    assert f"continues the best trials of {longer}" in run_sweep(*flags, "--no-test", "--steps=120")


def test_a_schedule_that_follows_the_length_starts_again(run_sweep, home):
    sweep = replace(tiny.UNREGISTERED_SWEEP, recipe=replace(tiny.RECIPE, config=Cyclic, cycle="cycle", inference=None))
    flags = ["--no-test", "--trials=2", "--confirm=0"]
    run_sweep(*flags, sweep=sweep)
    assert "This is a new sweep" in run_sweep(*flags, "--steps=54", sweep=sweep)
    assert sorted(home.status(name)["rungs"] for name in sweep_names()) == [[3, 9, 27], [6, 18, 54]]


@dataclass(frozen=True)
class Cyclic(tiny.Config):
    cycle: int = 1


def test_the_reports_advice_runs_as_it_is_and_ends_better(run_sweep, home):
    run_sweep("--name=first", "--set=rate=tune.loguniform(1e-4, 1e-3)", "--trials=20", "--confirm=0")
    command = advice("first")
    assert re.search(
        r"--set 'rate=tune.loguniform\(0.000316, 0.00316\)' --no-test --steps 81 --warm-start first$", command
    )
    run_sweep(*shlex.split(command)[2:])
    (second,) = {*sweep_names()} - {"first"}
    assert home.status(second)["winner"]["validation"] < home.status("first")["winner"]["validation"]


def test_the_advice_after_a_call_is_a_call(home, hirid_folder):
    sweep, options = tiny.UNREGISTERED_SWEEP, {"trials": 4, "confirm": 0, "in_process": True}
    first = sweep.run(data=hirid_folder, set={"rate": tune.uniform(1e-4, 1e-3), "fault": "none"}, **options)
    second = eval(advice(first.name))
    assert second.name != first.name and second.trials["error"].min() < first.trials["error"].min()


def test_a_command_is_amended_however_its_flags_were_written():
    command = "python s.py --warm-start a b --set=x=1 --set 'y = 2' --set z=-3 --steps=5 --name n --in-process"
    found = amended(command, ["name"], warm_start=["c"], steps=9, set={"x": Source("tune.randn(0, 1)"), "y": 0})
    assert found == "python s.py --set z=-3 --in-process --set 'x=tune.randn(0, 1)' --set y=0 --warm-start c --steps 9"
