"""`make drills`: each fault must end in a finished sweep that has lost nothing."""

import os
import random
import signal
import subprocess
import time
from contextlib import ExitStack
from types import SimpleNamespace

import psutil
import pytest

from tests import servers
from tests.ray_cluster import ray_cluster
from tests.records import Home, wait_for

pytestmark = pytest.mark.drill

OUTAGE_SECONDS = 60
TRIALS = 16
UNSTORED_STEPS = 12  # a driver's last second of facts, which includes checkpoints, dies with it
FLAGS = ["--trials", TRIALS, "--confirm", 1, "--set", "step_seconds=0.1"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """With an S3 server of its own, since drills stop it."""
    new = tmp_path_factory.mktemp
    with ExitStack() as stack:
        s3, redis = stack.enter_context(servers.s3(new("s3"))), stack.enter_context(servers.redis(new("redis")))
        mlflow = stack.enter_context(servers.mlflow(new("mlflow")))
        settings = (
            s3.environment | redis.environment | mlflow.environment | {"MEDSWEEP_STORAGE": "s3://medsweep/drills"}
        )
        home = Home(new("home"), settings)
        cluster = stack.enter_context(ray_cluster(new("head"), home.environment, "--num-cpus=1"))
        yield SimpleNamespace(**locals())


@pytest.fixture
def start(site, start_driver, request):
    name = request.node.name.removeprefix("test_").replace("[", "-").rstrip("]")[:60]
    return lambda *flags: start_driver(site.home, site.cluster.driver, name, *FLAGS, *flags)


def test_a_worker_killed_a_node_added_and_a_node_removed(site, start):
    driver = start("--trials", 40)
    driver.train_on(15)
    family = psutil.Process(site.cluster.head._process.pid).children(recursive=True)
    (worker,) = (process for process in family if process.name().startswith("ray::RayWorker"))
    worker.kill()
    driver.train_on(15)
    node = site.cluster.add_node("late")
    driver.wait_until(lambda: sum(name == "late" for _, _, name in driver.steps) >= 10)
    node.stop()
    driver.finish()
    driver.assert_nothing_lost(40, repeats=0)


@pytest.mark.parametrize("lost", ["head", "gcs-redis"])
def test_the_head_lost_and_the_job_submitted_to_a_new_cluster(site, start_driver, tmp_path, lost):
    def cluster_on_an_empty_disk(name, settings, *flags):
        (tmp_path / name).mkdir()
        environment = Home(tmp_path / name, site.settings | settings).environment
        return ray_cluster(tmp_path / name, environment, "--num-cpus=2", *flags)

    with servers.redis(tmp_path) as redis:
        backed = {"RAY_REDIS_ADDRESS": f"127.0.0.1:{redis.port}"}, f"--redis-password={servers.PASSWORD}"
        with cluster_on_an_empty_disk("first", *backed) as cluster:
            job = start_driver(site.home, cluster.client, lost, *FLAGS, "--trials", 60, as_job=True)
            job.train_on(50)
            (cluster.head if lost == "head" else redis).stop()
            wait_for(lambda: site.home.status(lost)["state"] == "interrupted")
    with cluster_on_an_empty_disk("second", {}) as cluster:
        job = start_driver(site.home, cluster.client, lost, *FLAGS, "--trials", 60, as_job=True)
        assert "resumed with" in job.finish()
    job.assert_nothing_lost(60, repeats=UNSTORED_STEPS)


def test_mlflow_down_at_the_start_in_mid_sweep_and_at_registration(site, start):
    site.mlflow.stop()
    driver = start("--trials", 60)
    driver.train_on(30)
    site.mlflow.start()
    driver.wait_until(lambda: site.home.status(driver.name)["parent_run_id"])
    site.mlflow.stop()
    assert f"medsweep sync {driver.name}" in driver.finish()  # so training never waited for it
    site.mlflow.start()
    subprocess.run(["medsweep", "sync", driver.name], env=site.home.environment, check=True)
    driver.assert_nothing_lost(60)


def test_s3_and_redis_down_for_a_minute(site, start):
    driver = start()
    driver.train_on(20)
    site.redis.stop()
    driver.train_on(20)
    assert site.home.status(driver.name)["state"] == "running"
    site.s3.stop()
    time.sleep(OUTAGE_SECONDS)
    site.redis.start()
    site.s3.start()
    assert "Waiting for up to" in driver.finish()
    driver.assert_nothing_lost(TRIALS)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount a small disk")
def test_a_full_disk(site, start_driver, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "none", tmp_path], check=True)
    try:
        home = Home(site.home.path, site.settings | {"MEDSWEEP_STORAGE": str(tmp_path)})
        driver = start_driver(home, site.cluster.driver | home.settings, "full", *FLAGS)
        driver.train_on(20)

        def fill():
            subprocess.run(f"cat /dev/zero >> {tmp_path}/filler", shell=True, capture_output=True)
            return "No space left on device" in driver.output

        driver.wait_until(fill)
        (tmp_path / "filler").unlink()
        driver.finish()
        driver.assert_nothing_lost(TRIALS)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_truncated_checkpoint(site, start_driver, tmp_path):
    home = Home(site.home.path, site.settings | {"MEDSWEEP_STORAGE": str(tmp_path)})
    arguments = (home, site.cluster.driver | home.settings, "cut", *FLAGS, "--set", "step_seconds=0.3", "--trials", 3)
    driver = start_driver(*arguments)
    driver.train_on(15)
    driver.process.terminate()
    driver.finish(status=1)
    (tmp_path / "sweeps/cut/checkpoints/t0000/9.safetensors").write_bytes(b"cut")
    driver = start_driver(*arguments)
    driver.finish()
    driver.assert_nothing_lost(3, repeats=18)  # the next line says which
    seed = driver.steps[0][0]
    assert [driver.steps.count((seed, step, "head")) for step in "34"] == [1, 2]


def test_a_driver_paused_past_its_lease_and_woken_after_another_took_over(start):
    paused = start()
    paused.train_on(30)
    paused.process.send_signal(signal.SIGSTOP)
    successor = start()
    successor.wait_until(lambda: "Searching on" in successor.output)
    successor.train_on(20)  # on the one core, which the paused driver's worker held
    paused.process.send_signal(signal.SIGCONT)
    assert "Another driver has taken over" in paused.finish(status=1)
    successor.finish()
    successor.assert_nothing_lost(TRIALS, repeats=UNSTORED_STEPS)


@pytest.mark.parametrize("lease", ["shared", "unshared"])
def test_two_drivers_started_at_once(site, start_driver, tmp_path, lease):
    def environment(number):  # without Redis, only the journal keeps them apart
        apart = {"MEDSWEEP_REDIS_URL": "", "MEDSWEEP_CACHE": str(tmp_path / str(number))}
        return site.cluster.driver | (apart if lease == "unshared" else {})

    both = [start_driver(site.home, environment(number), f"twice-{lease}", *FLAGS) for number in range(2)]
    assert sorted(driver.process.wait(timeout=300) for driver in both) == [0, 1], [driver.output for driver in both]
    both[0].assert_nothing_lost(TRIALS, repeats=UNSTORED_STEPS)


def test_two_sweeps_started_at_once_on_a_new_sqlite_file(start_driver, tmp_path):
    home = Home(tmp_path / "home")
    both = [start_driver(home, home.environment, name, "--confirm", 1, "--max-devices", 1) for name in ("one", "other")]
    for driver in both:
        driver.finish()
    for driver in both:
        driver.assert_nothing_lost(12)


@pytest.mark.parametrize("search", ["gp", "tpe"])
def test_kills_at_random_points_change_no_trial_verdict_or_winner(site, start_driver, tmp_path, search):
    home = Home(tmp_path, site.mlflow.environment | {"MEDSWEEP_REDIS_URL": "", "MEDSWEEP_STORAGE": str(tmp_path)})
    flags = [*FLAGS, "--pack", 1, "--max-devices", 1, "--no-reuse", "--search", search]

    def start(name):  # the log's path is a setting, and another space would draw other points
        return start_driver(home, site.cluster.driver | home.environment, f"{name}-{search}", *flags, log_as="both")

    (driver := start("unbroken")).finish()
    driver.step_log.unlink()
    for steps in random.Random(0).choices(range(10, 60), k=4):
        (driver := start("killed")).train_on(steps)
        driver.process.kill()
        driver.process.wait()
    (driver := start("killed")).finish()
    driver.assert_nothing_lost(TRIALS, repeats=UNSTORED_STEPS)

    def outcome(name):
        status = home.status(f"{name}-{search}")
        trials = status["trials"] + status["confirmations"]
        return [(t["id"], t["config"]["rate"], t["state"], t["step"], t["score"]) for t in trials], status["results"]

    assert outcome("killed") == outcome("unbroken")


@pytest.mark.parametrize("flags", [[], ["--workers", 1]], ids=["actors", "groups"])
def test_an_autoscaler_gives_nodes_from_zero_and_gets_them_back(site, start_driver, tmp_path, flags):
    with ray_cluster(tmp_path, site.home.environment, "--num-cpus=0", autoscale=({"CPU": 1, "GPU": 1}, 2)) as cluster:
        name, cluster.driver["MEDSWEEP_AUTOSCALE"] = f"zero{len(flags)}", "nodes=2,cpus=1,gpus=1"
        if flags:
            refusal = start_driver(site.home, cluster.driver, "never", "--workers", 3).finish(status=2)
            assert "Each trial needs 3 × GPU, and the Ray cluster has 2" in refusal
        slow = ["--trials", 3, "--steps", 1, "--confirm", 0, "--set", "step_seconds=60"]  # the third runs alone
        driver = start_driver(site.home, cluster.driver, name, *slow, *flags)
        driver.wait_until(lambda: cluster.autoscaled_nodes() == 2)
        driver.wait_until(lambda: cluster.autoscaled_nodes() == 1)
        assert site.home.status(name)["state"] == "running"
        assert "on up to 2" in driver.finish()
        driver.assert_nothing_lost(3)
        wait_for(lambda: cluster.autoscaled_nodes() == 0)


def test_a_cluster_of_unknown_size_is_asked_for_a_first_node(site, start_driver, tmp_path):
    with ray_cluster(tmp_path, site.home.environment, "--num-cpus=0", autoscale=({"CPU": 1}, 1)) as cluster:
        driver = start_driver(site.home, cluster.driver, "unknown", "--trials", 2, "--confirm", 0)
        assert "no node to train on" in driver.finish()
    driver.assert_nothing_lost(2)
