"""Exact scores and figures of the finalists, and objectives that compare only at one size."""

from dataclasses import replace

import pytest
import torch
from ray import tune

from medsweep.cli.app import main as medsweep
from medsweep_models import ExactScores, Objective, dgpvae
from tests import tiny

EXAMINED = replace(
    tiny.UNREGISTERED_SWEEP,
    recipe=replace(
        tiny.UNREGISTERED_SWEEP.recipe, exact=ExactScores(tiny.measure, lambda config: 0), figures=tiny.figures
    ),
)


@pytest.mark.slow
def test_finalists_are_measured_once_beside_their_untrained_selves(run_sweep, home, icu_data, tmp_path, command):
    log = tmp_path / "steps"
    flags = ["--name", "s", "--trials", 3, "--confirm", 2, "--set", f"step_log={log}"]

    def newly_measured(*more):
        log.write_text("")
        output = run_sweep(*flags, *more, sweep=EXAMINED)
        return output, [line for line in log.read_text().splitlines() if line.startswith("measured")]

    assert newly_measured("--no-test")[1] == []
    output, jobs = newly_measured("--no-test", "--exact-rows", 60)
    assert log.read_text().splitlines() == jobs  # and no step of training
    assert len(jobs) == 3 * 2 + 2  # the three candidates' seeds, and one untrained network for each seed
    assert all("validation" in job for job in jobs)

    output, jobs = newly_measured("--exact-rows", 60)
    status = home.status("s")
    tested = {status["winner"]["trial"], "paper"}
    assert (set(status["exact"]["test"]), len(jobs)) == (tested, 2 * len(tested) + 2)
    assert "Exact scores on the test split, from up to 60 rows" in output
    assert newly_measured("--exact-rows", 60)[1] == newly_measured()[1] == []
    assert home.status("s") == status

    untrained = tiny.score_of(torch.zeros_like, icu_data, "validation").metrics["error"]
    for candidate, row in status["exact"]["validation"].items():
        seeds = [trial for trial in status["confirmations"] if trial["candidate"] == candidate]
        assert row["trained"]["scaled"] == pytest.approx([60 * trial["score"] for trial in seeds])
        assert row["untrained"]["scaled"] == pytest.approx([60 * untrained] * 2)
        for trial in seeds:
            assert home.history(trial["run_id"], "validation_exact_scaled") == [(60, 60 * trial["score"])]
            assert home.history(trial["run_id"], "validation_exact_scaled_untrained") == [(60, 60 * untrained)]

    def logged(trial):
        return {file.path for file in home.client.list_artifacts(trial["run_id"], "figures")}

    paper = status["confirmations"][-1]
    pictures = {f"figures/{name}.png" for name in ("weights", "weights_validation_60", "weights_test_60")}
    assert (logged(paper), logged(status["trials"][0])) == (pictures, set())
    next((home.path / "mlflow-artifacts").rglob(f"{paper['run_id']}/artifacts/figures/weights.png")).unlink()
    assert command(medsweep, "medsweep", "sync", "s").status == 0
    assert logged(paper) == pictures

    assert command(medsweep, "medsweep", "clean", "s").status == 0
    assert "so they train again" in newly_measured("--exact-rows", 120)[0]
    again = home.status("s")
    assert (again["state"], again["results"]) == ("finished", status["results"])
    for candidate, row in status["exact"]["validation"].items():
        doubled = [2 * value for value in row["trained"]["scaled"]]
        assert again["exact"]["validation"][candidate]["trained"]["scaled"] == pytest.approx(doubled)


def test_a_finalist_with_the_papers_settings_is_confirmed_only_once(run_sweep, home):
    run_sweep("--name", "s", "--set", "rate=0.001", "--trials", 2, "--confirm", 1, "--no-test")
    assert [trial["id"] for trial in home.status("s")["confirmations"]] == ["paper-seed0"]


def test_the_paper_is_confirmed_at_the_size_that_the_objective_compares_at(run_sweep, home):
    sized = Objective("error", "min", compared_at=("step_seconds",))
    recipe = replace(EXAMINED.recipe, objectives=(sized,), paper={"rate": 0.001, "step_seconds": 0.0})
    flags = ["--set", "step_seconds=1e-6", "--trials", 1, "--confirm", 1, "--no-test", "--exact-rows", 50]
    assert "step_seconds=1e-06" in run_sweep("--name", "s", *flags, sweep=replace(EXAMINED, recipe=recipe))
    assert [trial["config"]["step_seconds"] for trial in home.status("s")["confirmations"]] == [1e-6] * 2


@pytest.mark.slow
def test_a_paper_that_does_not_fit_the_compared_size_is_left_out_aloud(run_sweep, home):
    sweep = replace(tiny.SWEEP, recipe=dgpvae.RECIPE, space={"latent_dim": 2, "length_scales": [5]})
    flags = ["--objective", "dci_estimate", "--trials", 1, "--steps", 3, "--confirm", 1, "--no-test"]
    assert "does not exist at latent_dim=2" in run_sweep("--name", "s", *flags, sweep=sweep)
    assert [trial["candidate"] == "paper" for trial in home.status("s")["confirmations"]] == [False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "dci_estimate cannot rank trials across values of latent_dim"),
        (["--set", "latent_dim=1", "--set", "length_scales=5"], "needs a latent_dim of 2 or more"),
        (["--set", "latent_dim=8", "--exact-rows", 3], "50 rows or more"),
    ],
)
def test_dci_is_refused_where_it_cannot_rank(run_sweep, flags, message):
    sweep = replace(tiny.SWEEP, recipe=dgpvae.RECIPE, space={"latent_dim": tune.choice([4, 8])})
    assert message in run_sweep("--objective", "dci_estimate", *flags, sweep=sweep, status=2)


def test_a_recipe_with_no_exact_scores_says_so(run_sweep):
    assert "tiny has no exact scores" in run_sweep("--exact-rows", 100, status=2)
