"""Several users of one real MLflow server, where each may read what the others make."""

import re
import shlex
import shutil
import uuid
from contextlib import suppress
from dataclasses import replace

import pytest
import requests
from mlflow import MlflowClient, MlflowException
from mlflow.server.auth.client import AuthServiceClient

from medsweep.cli.doctor.checks import check_services
from medsweep.tracking import access, sync
from medsweep.tracking.access import checked_tracker
from medsweep_datasets import InputError
from tests import servers, tiny
from tests.platform.tracking.stand_in import stand_in

FLAGS = ["--trials", 1, "--confirm", 0, "--steps", 6]


class Site:
    """The server as its administrator sees it, and a recipe that nobody has swept there."""

    def __init__(self, uri, monkeypatch):
        self.address, self._patch = uri.rpartition("@")[2], monkeypatch
        self.client, self.rights = MlflowClient(uri), AuthServiceClient(uri)
        self.sweep = replace(tiny.SWEEP, recipe=replace(tiny.RECIPE, name=f"r{uuid.uuid4().hex[:8]}"))
        self.name = f"{self.sweep.recipe.name}-hirid-simulated"

    def log_in(self, user, address=None):
        self._patch.setenv("MLFLOW_TRACKING_URI", f"http://{address or self.address}")
        self._patch.setenv("MLFLOW_TRACKING_USERNAME", user)
        self._patch.setenv("MLFLOW_TRACKING_PASSWORD", servers.PASSWORD)

    def grant(self, user, permission):
        ids = {"experiment": self.client.get_experiment_by_name(self.name).experiment_id, "registered_model": self.name}
        for kind in ids:
            with suppress(MlflowException):  # it may have had none
                self.rights.revoke_user_permission(user, kind, ids[kind])
            self.rights.grant_user_permission(user, kind, ids[kind], permission)


@pytest.fixture(scope="module")
def users(server_uri):
    for user in ("alice", "bob"):
        AuthServiceClient(server_uri).create_user(user, servers.PASSWORD)


@pytest.fixture
def site(server_uri, users, home, monkeypatch):
    monkeypatch.setattr(sync, "_RETRY_SECONDS", 0.1)
    return Site(server_uri, monkeypatch)


@pytest.fixture
def proxy(site):
    """Passes requests on as nginx does, up to its `limit` for a file."""

    def forward(method, path, headers, body):
        if method == "PUT" and len(body) > forward.limit:
            return 413, b"<html><title>413 Request Entity Too Large</title></html>"
        reply = requests.request(method, f"http://{site.address}{path}", headers=headers, data=body, timeout=60)
        return reply.status_code, reply.content

    forward.limit = 2**20
    with stand_in(forward) as forward.address:
        yield forward


def advised_flags(refusal):
    return shlex.split(re.search("add `(.+?)` to", refusal)[1])


def sweeps_of(site, model):
    return sorted(version.tags["sweep"] for version in site.client.search_model_versions(f"name = '{model}'"))


def test_a_second_user_is_refused_before_training_and_the_advice_gives_a_model(site, run_sweep, home):
    site.log_in("alice")
    assert f"Registered models:/{site.name}/1" in run_sweep(*FLAGS, "--name", "a", sweep=site.sweep)

    site.log_in("bob")  # in her storage, her command would resume her sweep
    refusal = run_sweep(*FLAGS, "--name", "a", sweep=site.sweep, status=2)
    assert advised_flags(refusal) == ["--name", "a-bob", "--model-name", f"{site.name}-bob"]
    shutil.rmtree(home.path / "storage")

    refusal = run_sweep(*FLAGS, "--name", "b", sweep=site.sweep, status=2)
    assert f"does not let you write to the experiment {site.name}" in refusal
    assert not list(home.path.glob("storage/sweeps/*"))
    output = run_sweep(*FLAGS, "--name", "b", *advised_flags(refusal), sweep=site.sweep)
    assert f"Registered models:/{site.name}-bob/1" in output
    run_sweep(*FLAGS, "--name", "b", sweep=site.sweep)  # a sweep keeps its model's name

    assert "EDIT permission on the experiment and the registered model" in refusal
    site.grant("bob", "EDIT")
    assert f"Registered models:/{site.name}/2" in run_sweep(*FLAGS, "--name", "c", sweep=site.sweep)
    assert (sweeps_of(site, site.name), sweeps_of(site, f"{site.name}-bob")) == (["a", "c"], ["b"])


@pytest.mark.parametrize("permission", ["READ", "DENY"])
@pytest.mark.parametrize(
    ("experiment", "registers", "refused"),
    [("own", True, "registered model"), ("hers", True, "experiment"), (None, False, "experiment")],
)
def test_each_refusal_is_ended_by_its_own_advice(site, monkeypatch, permission, experiment, registers, refused):
    site.log_in("alice")
    checked_tracker(site.name, registers=True)  # her sweep has only begun
    site.grant("bob", permission)
    site.log_in("bob")
    if experiment:
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", site.name if experiment == "hers" else f"own-{site.name}")
    with pytest.raises(InputError, match=f"write to the {refused} {site.name}") as refusal:
        checked_tracker(site.name, registers)
    if advised := re.search(r"MLFLOW_EXPERIMENT_NAME=([\w-]+)", str(refusal.value)):
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", advised[1])
    tracker = checked_tracker(advised_flags(str(refusal.value))[1] if registers else site.name, registers)
    assert tracker.client.create_run(tracker.experiment_id)


def test_a_permission_that_is_lost_after_the_check_costs_no_trial(site, run_sweep, medsweep, home, monkeypatch):
    def check_and_lose(*arguments):
        tracker = checked_tracker(*arguments)
        site.grant("bob", "READ")
        return tracker

    site.log_in("alice")
    checked_tracker(site.name, registers=True)
    site.grant("bob", "EDIT")
    site.log_in("bob")
    with monkeypatch.context() as patch:
        patch.setattr(access, "checked_tracker", check_and_lose)
        output = run_sweep(*FLAGS, "--name", "lost", sweep=site.sweep, status=1)
    assert "EDIT permission" in output and "run `medsweep sync lost`" in output and "will catch up" not in output
    assert home.status("lost")["state"] == "finished"
    assert "does not let you write" in medsweep("sync", "lost", status=2)
    site.grant("bob", "EDIT")
    medsweep("sync", "lost")
    home.assert_tracked_once("lost")
    assert sweeps_of(site, site.name) == ["lost"]

    parent = site.client.get_run(home.status("lost")["parent_run_id"])
    site.client.create_run(parent.info.experiment_id, tags=parent.data.tags)  # a second, which he may not delete
    medsweep("sync", "lost")


def test_a_proxys_size_limit_is_named_before_training_and_when_it_refuses(site, proxy, run_sweep, medsweep):
    site.log_in("alice", proxy.address)
    proxy.limit = 100
    before, _, after = run_sweep(*FLAGS, "--name", "large", sweep=site.sweep, status=1).partition("Searching")
    assert "client_max_body_size" in before and "client_max_body_size" in after
    assert not sweeps_of(site, site.name)
    proxy.limit = 2**20
    medsweep("sync", "large")
    assert sweeps_of(site, site.name) == ["large"]


def test_the_doctor_tries_writes_and_leaves_nothing(site, proxy, monkeypatch):
    def examine():
        return next(found for found in check_services(None, []) if found.subject == "MLflow")

    def contents():
        return [one.name for one in (*site.client.search_experiments(), *site.client.search_registered_models())]

    site.log_in("alice")
    checked_tracker(site.name, registers=True)
    before = contents()
    site.log_in("bob")
    assert examine().is_ok
    site.log_in("bob", proxy.address)
    assert not (found := examine()).is_ok and "client_max_body_size" in found.text
    site.log_in("bob")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", site.name)
    assert not (found := examine()).is_ok and "EDIT permission" in found.text
    assert contents() == before
