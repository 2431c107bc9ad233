"""A shared cluster: a head that trains nothing, two nodes with a logical GPU each, S3, Redis, MLflow on PostgreSQL."""

import json
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import pandas as pd
import pytest
import requests

from tests import servers
from tests.journeys.tree import copy_tree
from tests.ray_cluster import ray_cluster
from tests.records import Home
from tests.relay import Relay

pytestmark = pytest.mark.ray

SWEEP = ["python", "sweeps/dgpvae_hirid.py", "--preset", "quick", "--confirm", "0", "--set", "conv_channels=16"]
GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]


@pytest.fixture(scope="module")
def site(tmp_path_factory, s3_server):
    """The nodes see neither the researcher's clone nor each other's caches."""
    new = tmp_path_factory.mktemp
    with ExitStack() as stack:
        s3 = s3_server.environment
        redis = stack.enter_context(servers.redis(new("redis")))
        database = stack.enter_context(servers.postgres())
        tracker = stack.enter_context(servers.mlflow(new("mlflow"), database, "s3://medsweep/mlflow", environment=s3))
        settings = s3 | redis.environment | tracker.environment | {"MEDSWEEP_STORAGE": "s3://medsweep/site"}
        home = Home(new("home"), settings)
        cluster = stack.enter_context(ray_cluster(new("head"), home.environment, "--num-cpus=1"))
        relays = {name: stack.enter_context(Relay(s3["AWS_ENDPOINT_URL"])) for name in ("a", "b")}
        for name, relay in relays.items():
            cluster.add_node(name, gpus=1, environment=relay.environment)
        yield SimpleNamespace(home=home, cluster=cluster, relays=relays)


def runner(folder, environment):
    def run(*command, status=0):
        finished = subprocess.run(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert finished.returncode == status, finished.stdout.decode()
        return finished.stdout.decode()

    return run


@pytest.fixture(scope="module")
def published(site, tmp_path_factory, hirid_raw):
    """Two versions of the data, pushed. Gives a clone that holds neither, and their digests."""
    origin, clone = copy_tree(tmp_path_factory.mktemp("origin")), tmp_path_factory.mktemp("clone")
    run, digests = runner(origin, site.home.environment), []
    raw = shutil.copytree(hirid_raw, origin / "raw/hirid")
    run("git", "init")
    run("dvc", "remote", "add", "--default", "shards", "s3://medsweep/dvc")
    for tag in ("old", "new"):
        run("dvc", "repro", "hirid")
        run("dvc", "push")
        run(*GIT, "add", "--all")
        run(*GIT, "commit", "--message", tag)
        run(*GIT, "tag", tag)
        digests.append(json.loads((origin / "data/hirid/manifest.json").read_text())["digest"])
        general = pd.read_csv(raw / "general_table.csv")
        general.loc[:3, "discharge_status"] = "dead"
        general.to_csv(raw / "general_table.csv", index=False)
    run("git", "clone", origin, clone)
    for folder in ("data", "raw", ".dvc/cache"):
        shutil.rmtree(origin / folder)
    return SimpleNamespace(origin=origin, clone=clone, digests=digests)


def test_the_whole_path_from_dvc_push_to_the_model(site, published, hirid_raw, tmp_path):
    home, run = site.home, runner(published.clone, site.cluster.client)
    submit = ["ray", "job", "submit", "--runtime-env", "infra/runtime-env.yaml", "--"]
    output = run(*submit, *SWEEP, "--name", "new", "--steps", "90", "--trials", "12", "--pack", "2")
    status = home.status("new")
    assert (status["state"], status["data"]["digest"]) == ("finished", published.digests[1])
    home.assert_tracked_once("new")
    for relay in site.relays.values():
        fetched = Counter(key for key in relay.fetched if key.startswith("/medsweep/dvc/"))
        assert (len(fetched) >= 2, set(fetched.values())) == (True, {1})
    assert not list(site.cluster.head.cache.rglob("*.shard"))
    assert not list(home.path.glob("storage")) + list(home.path.glob("mlflow-artifacts"))

    run("medsweep", "predict", status["winner"]["model_uri"], hirid_raw, "--out", tmp_path)
    assert pd.read_csv(tmp_path / "latents.csv")["stay"].nunique() == 150

    old = ["--name", "old", "--steps", "9", "--trials", "1", "--no-test", "--data", "hirid@old"]
    output += run(*submit, "env", f"MEDSWEEP_DVC_REPO=file://{published.origin}", *SWEEP, *old)
    assert home.status("old")["data"]["digest"] == published.digests[0] != published.digests[1]

    record = output + run("ray", "job", "list") + json.dumps(status) + repr(home.runs("new"))
    for secret in (servers.PASSWORD, site.cluster.client["RAY_AUTH_TOKEN"]):
        assert secret not in record
        assert not [log for log in site.cluster.logs() if secret.encode() in log]


def test_two_capped_sweeps_advance_side_by_side_on_the_gpu_nodes(site, start_driver):
    """One trains in an actor, and one under Ray Train. Each is followed from here, and stopped with SIGTERM."""
    environment = site.cluster.driver | {"TEST_UNREGISTERED": "1"}
    flags = ["--trials", 500, "--max-devices", 1, "--set", "step_seconds=0.05"]
    both = [
        start_driver(site.home, environment, name, *flags, *own) for name, own in (("p", []), ("g", ["--workers", 1]))
    ]
    for driver in both * 2:
        driver.train_on(10)
    assert sorted(" ".join({node for _, _, node in driver.steps}) for driver in both) == ["a", "b"]

    watch = ["medsweep", "status", "p", "--watch"]
    with subprocess.Popen(watch, env=site.home.environment, stdout=subprocess.PIPE, text=True) as watcher:
        assert re.match(r"Searching 500 trials: .+; 1 worker", watcher.stdout.readline())
        for driver in both:
            driver.process.send_signal(signal.SIGTERM)
        assert "p is interrupted" in watcher.stdout.read()
    for driver in both:
        assert "To resume from the last checkpoints" in driver.finish(status=1)
        assert "RUNNING" not in {run.info.status for run in site.home.runs(driver.name).values()}


def test_a_group_spans_both_nodes(site, start_driver):
    flags = ["--trials", 2, "--confirm", 0, "--no-test", "--workers", 2]
    driver = start_driver(site.home, site.cluster.driver, "wide", *flags)
    driver.finish()
    nodes = Counter(node for _, _, node in driver.steps)
    assert (set(nodes), nodes["a"]) == ({"a", "b"}, nodes["b"])


def test_the_probes_of_the_manifests_need_no_token(site):
    for port, path in ((site.cluster.head.agent, "healthz"), (site.cluster.dashboard, "gcs_healthz")):
        assert requests.get(f"http://127.0.0.1:{port}/api/{path}", timeout=30).status_code == 200


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to hide a folder from one node")
def test_storage_that_one_node_cannot_see_is_refused_and_the_doctor_says_where(site, start_driver, tmp_path):
    hide = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {tmp_path} && exec "$@"', "sh"]
    broken = {"MEDSWEEP_REDIS_URL": site.home.settings["MEDSWEEP_REDIS_URL"].replace(servers.PASSWORD, "mistyped-one")}
    blind = site.cluster.add_node("blind", gpus=1, prefix=hide, environment=broken)
    environment = site.cluster.driver | {"MEDSWEEP_STORAGE": str(tmp_path)}
    try:
        assert "cannot see the storage" in start_driver(site.home, environment, "blind").finish(status=2)
        assert not list(tmp_path.glob("sweeps/*/journal"))
        report = runner(tmp_path, environment)("medsweep", "doctor", status=1)
    finally:
        blind.stop()
    faults = [re.findall(r"FAULT (\w+)", machine) for machine in report.split("From ")[1:]]
    assert sorted(faults) == [[], [], ["GPUs"], ["GPUs"], ["GPUs", "storage", "Redis"]], report
    assert "mistyped-one" not in report and servers.PASSWORD not in report
