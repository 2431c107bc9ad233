"""What a sweep's runs hold in MLflow."""

import getpass
import json
from pathlib import Path
from shutil import copytree
from statistics import fmean

import pytest

from medsweep.journal.status import read_state
from medsweep.tracking import catch_up
from medsweep.tracking.copier import RunCopier
from medsweep.tracking.tracker import Tracker
from tests import tiny
from tests.winners import add_winner, finished_sweep

NOTE = "mlflow.note.content"


def view_of(home, name):
    """The saved view, and the runs that it shows in their order."""
    parent = home.client.get_run(home.status(name)["parent_run_id"])
    tags = home.client.get_experiment(parent.info.experiment_id).tags
    view = json.loads(json.loads(tags[f"mlflow.sharedViewState.{parent.data.tags['medsweep.sweep_id']}"])["state"])
    order = [f"{view['orderByKey']} {'ASC' if view['orderByAsc'] else 'DESC'}"]
    return view, home.client.search_runs([parent.info.experiment_id], view["searchFilter"], order_by=order)


def assert_whole_record(home, name):
    status, client = home.status(name), home.client
    key, sign = f"_{status['objective']}", 1 if status["direction"] == "max" else -1
    parent, winner, test = client.get_run(status["parent_run_id"]), status["winner"], status["results"]["test"]

    trials = sorted(status["trials"], key=lambda trial: (trial["step"], sign * trial["score"]), reverse=True)
    view, shown = view_of(home, name)
    assert [run.info.run_id for run in shown] == [status["parent_run_id"], *(trial["run_id"] for trial in trials)]
    assert f"metrics.`validation{key}`" in view["selectedColumns"]
    assert {(run.data.tags["state"], run.info.status) for run in shown[1:]} == {
        ("pruned", "FINISHED"),
        ("completed", "FINISHED"),
    }

    assert parent.data.metrics[f"test{key}"] == pytest.approx(fmean(test["winner"]["values"]))
    best = [sign * score for _, score in home.history(status["parent_run_id"], f"best_so_far/validation{key}")]
    assert best == sorted(best) and best[-1] == sign * trials[0]["score"]
    assert (
        f"{fmean(test['winner']['values']):.3f}" in parent.data.tags[NOTE] and "load_model(" in parent.data.tags[NOTE]
    )
    assert "error" not in parent.data.tags
    assert parent.inputs.dataset_inputs[0].dataset.digest == status["data"]["digest"][:16]
    assert "report/report.html" in [file.path for file in client.list_artifacts(status["parent_run_id"], "report")]

    (version,) = client.search_model_versions(f"tags.sweep = '{name}'")
    models_run = client.get_run(version.run_id)
    assert models_run.data.metrics[f"test{key}"] == winner["test"]
    (logged,) = {output.model_id for run in (parent, models_run) for output in run.outputs.model_outputs}
    assert client.get_logged_model(logged).artifact_location == version.source
    return parent, models_run


@pytest.mark.slow
@pytest.mark.report
def test_a_sweeps_run_says_what_won_and_its_view_puts_the_trials_in_order(run_sweep, home, monkeypatch):
    output = run_sweep("--name", "s", "--seed", 2, sweep=tiny.SWEEP)
    parent, models_run = assert_whole_record(home, "s")
    status, tags = home.status("s"), parent.data.tags
    assert (tags["mlflow.user"], tags["mlflow.source.name"]) == (getpass.getuser(), "tiny.py")
    assert parent.data.params["swept.rate"] == "tune.loguniform(0.0001, 0.1)"
    assert float(tags["winner.rate"]) == pytest.approx(status["winner"]["config"]["rate"], rel=0.01)
    assert 0 < parent.data.metrics["system/cpu_utilization_percentage"] <= 100
    assert parent.data.metrics["system/workers"] == 1
    searched = next(trial for trial in status["trials"] if trial["id"] == status["winner"]["trial"])
    assert home.history(models_run.info.run_id, "search/validation_error") == home.history(
        searched["run_id"], "validation_error"
    )
    assert f"{home.sweep_folder('s')}/report/report.html" in output

    report = home.sweep_folder("s") / "report/report.html"
    written = report.stat().st_mtime_ns
    run_sweep("--name", "s", "--seed", 2, sweep=tiny.SWEEP)
    assert report.stat().st_mtime_ns == written
    monkeypatch.setattr(catch_up, "store_report", lambda *arguments: 1 / 0)
    assert "The report could not be written" in run_sweep("--name", "s", "--seed", 2, "--trials", 13, sweep=tiny.SWEEP)
    assert home.status("s")["state"] == "finished"


@pytest.mark.slow
@pytest.mark.report
def test_sync_gives_a_released_sweep_the_same_record(medsweep, home):
    copytree(Path(__file__).parents[2] / "formats/version_1/storage", home.path / "storage")
    for _ in range(2):
        medsweep("sync", "kept")
        assert_whole_record(home, "kept")
        home.assert_tracked_once("kept")


def test_the_description_follows_a_new_winner_unless_a_user_has_edited_it(medsweep, home):
    for name in ("ours", "edited"):
        finished_sweep(name, 0.5)
        medsweep("sync", name)
    home.client.set_tag(home.status("edited")["parent_run_id"], NOTE, "For the paper")
    for name in ("ours", "edited"):
        add_winner(name, 0.75)
        medsweep("sync", name)
    ours, edited = (home.client.get_run(home.status(name)["parent_run_id"]).data for name in ("ours", "edited"))
    assert ("Winner: t0001" in ours.tags[NOTE], edited.tags[NOTE]) == (True, "For the paper")
    assert ours.metrics["test_score"] == edited.metrics["test_score"] == 0.75


def test_a_copy_that_was_cut_short_after_making_a_run_is_completed(medsweep, home, monkeypatch):
    copytree(Path(__file__).parents[2] / "formats/version_1/storage", home.path / "storage")
    state = read_state("kept")
    copier, trial = RunCopier(tracker := Tracker(state.created.model_name), state), state.search_trials[0]
    copier.copy(None)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tracker.client, "log_batch", lambda *arguments: 1 / 0)
        copier.copy(trial.id)
    run = home.client.get_run(RunCopier(tracker, state).copy(trial.id))
    assert (run.info.status, run.data.params["seed"]) == ("FINISHED", str(trial.drawn.seed))
    assert run.data.metrics[f"validation_{state.objective}"] == trial.score
