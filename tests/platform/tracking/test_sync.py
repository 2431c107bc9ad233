"""A real MLflow server behind a login."""

from dataclasses import replace

import mlflow
import numpy as np
from ray import tune

from medsweep.cli.app import main
from medsweep.tracking import sync as sync_module
from tests import servers, tiny


def test_a_wrong_password_fails_the_check(run_sweep, home, server_uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server_uri.replace(servers.PASSWORD, "not-the-password"))
    output = run_sweep(status=2)
    assert "MLFLOW_TRACKING_PASSWORD" in output
    assert "not-the-password" not in output
    assert not list(home.path.glob("storage/sweeps/*"))


def test_a_sweep_that_outlasts_an_outage_finishes_and_syncs_to_any_server(
    run_sweep, command, home, server_uri, monkeypatch
):
    monkeypatch.setattr(sync_module, "OUTAGE_PATIENCE_SECONDS", 1)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://admin:{servers.PASSWORD}@127.0.0.1:{servers.free_port()}")
    output = run_sweep("--name", "s", "--trials", 4, "--confirm", 0, sweep=tiny.SWEEP)
    assert "run `medsweep sync s`" in output
    assert (home.status("s")["state"], home.status("s")["winner"]["model_uri"]) == ("finished", None)
    refused = command(main, "medsweep", "sync", "s")
    assert (refused.status, servers.PASSWORD in output + refused.output) == (1, False)

    for uri in (f"sqlite:///{home.path}/offline.db", server_uri, server_uri):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        assert command(main, "medsweep", "sync", "s").status == 0
        home.assert_tracked_once("s")
        (version,) = home.client.search_model_versions("tags.sweep = 's'")
        assert version.run_id in home.runs("s")
    model = mlflow.pyfunc.load_model(mlflow.artifacts.download_artifacts(version.source, tracking_uri=server_uri))
    assert model.predict(np.ones((3, 17), np.float32)).shape == (3, 1)


def test_a_deleted_run_is_skipped_and_no_secret_is_recorded(run_sweep, home, server_uri, monkeypatch):
    class Leaky(tiny.TinyTrial):
        def step(self):
            if self.config.fault == "raise":
                raise RuntimeError(f"cannot reach {server_uri}")
            return super().step()

    monkeypatch.setenv("MLFLOW_TRACKING_URI", server_uri)
    sweep = tiny.UNREGISTERED_SWEEP
    space = {"fault": tune.grid_search(["raise", "none"]), "rate": tune.loguniform(1e-4, 0.1)}
    sweep = replace(sweep, recipe=replace(sweep.recipe, build=Leaky), space=space)
    flags = ["--name", "leaky", "--confirm", 0]
    output = run_sweep(*flags, "--trials", 3, sweep=sweep)
    deleted = home.status("leaky")["trials"][0]["run_id"]
    home.client.delete_run(deleted)
    output += run_sweep(*flags, "--trials", 4, "--retry-failed", sweep=sweep)

    runs, trials = home.runs("leaky"), home.status("leaky")["trials"]
    assert "behind" not in output
    assert (trials[0]["run_id"], [trial["run_id"] in runs for trial in trials]) == (deleted, [False, True, True, True])
    assert "cannot reach http://admin:***@" in trials[2]["error"]
    assert runs[trials[2]["run_id"]].data.tags["error"].endswith("in step\nRuntimeError")
    journal = "".join(path.read_text() for path in home.sweep_folder("leaky").glob("journal/*"))
    assert servers.PASSWORD not in output + journal + repr(runs)
