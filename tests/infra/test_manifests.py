"""The overlays, as Kustomize renders them, against a real API server and a local Ray cluster."""

import copy
import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from importlib.metadata import version

import pytest
import yaml
from packaging.version import Version

from tests import servers
from tests.ray_cluster import ray_cluster
from tests.records import Home, wait_for
from tests.test_layout import ROOT

pytestmark = pytest.mark.slow

OVERLAYS = sorted(folder.name for folder in (ROOT / "infra/overlays").iterdir())
SCRIPTS = sorted(script.stem for script in (ROOT / "sweeps").glob("*.py") if "Comparison" not in script.read_text())


@cache
def rendered(overlay, infra=ROOT / "infra"):
    text = subprocess.check_output([servers.program("kubectl"), "kustomize", infra / "overlays" / overlay])
    return list(yaml.safe_load_all(text))


def of_kind(overlay, kind):
    return [resource for resource in rendered(overlay) if resource["kind"] == kind]


def everything_under(key, tree):
    if isinstance(tree, dict):
        yield from [tree[key]] if key in tree else []
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else []:
        yield from everything_under(key, branch)


def pod_templates(overlay):
    return [pod for key in ("template", "submitterPodTemplate") for pod in everything_under(key, rendered(overlay))]


@pytest.fixture(scope="module")
def validate(real_data, tmp_path_factory):
    schemas = sorted(real_data("kuberay-v1.7.0").glob("*.yaml.gz"))
    with servers.kubernetes(tmp_path_factory.mktemp("kubernetes")) as kubectl:
        for schema in schemas:  # too large for `apply`
            subprocess.run([*kubectl, "create", "-f", "-"], input=gzip.decompress(schema.read_bytes()), check=True)
        wait_for(lambda: subprocess.run([*kubectl, "get", "rayclusters,rayjobs"], capture_output=True).returncode == 0)
        for command in (
            "create namespace medsweep",
            "label namespace medsweep pod-security.kubernetes.io/enforce=restricted",
            "create serviceaccount default --namespace medsweep",
        ):
            subprocess.run([*kubectl, *command.split()], check=True)

        def errors(resources):
            command = [*kubectl, "create", "--dry-run=server", "--validate=strict", "-f", "-"]
            return subprocess.run(command, input=yaml.safe_dump_all(resources), capture_output=True, text=True).stderr

        errors.kubectl = kubectl
        yield errors


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_passes_strict_validation_and_its_pods_the_restricted_standard(validate, overlay):
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"p{number}", "namespace": "medsweep"}, "spec": spec}
        for number, spec in enumerate(copy.deepcopy(template["spec"]) for template in pod_templates(overlay))
    ]
    for pod in pods:  # as a StatefulSet adds its claim
        pod["spec"].setdefault("volumes", []).append({"name": "data", "emptyDir": {}})
    assert validate([*rendered(overlay), *pods]) == ""


def test_a_misspelt_field_fails_validation(validate):
    job = copy.deepcopy(of_kind("gpu", "RayJob")[0])
    job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["maxReplica"] = 1
    assert 'unknown field "spec.rayClusterSpec.workerGroupSpecs[0].maxReplica"' in validate([job])


def test_the_documented_command_starts_a_copy_of_a_job_and_waits_for_its_logs(validate):
    kubectl = [*validate.kubectl, "--namespace=medsweep"]
    subprocess.run(
        [*kubectl, "apply", "-f", "-"], input=yaml.safe_dump_all(of_kind("gpu", "RayJob")).encode(), check=True
    )
    page = (ROOT / "docs/cluster.md").read_text()
    commands = re.search(r"(kubectl patch rayjob.*?kubectl create.*?\n)(.*?)kubectl logs", page, re.S).groups()
    start, wait = (command.replace("kubectl", shlex.join(kubectl)) for command in commands)
    subprocess.run(start, shell=True, check=True)
    with subprocess.Popen(["sh", "-ec", wait], stdout=subprocess.PIPE) as waiting:
        # As KubeRay and then the Job's controller would.
        subprocess.run([*kubectl, "create", "job", "my-sweep", "--image=any"], check=True)
        assert b"condition met" in waiting.stdout.readline() and waiting.poll() is None
        ready = ["--subresource=status", "--type=merge", "--patch", json.dumps({"status": {"active": 1, "ready": 1}})]
        subprocess.run([*kubectl, "patch", "job", "my-sweep", *ready], check=True)
        waiting.communicate()
    assert waiting.returncode == 0
    jobs = yaml.safe_load(subprocess.check_output([*kubectl, "get", "rayjobs", "--output=yaml"]))["items"]
    subprocess.run([*kubectl, "delete", "rayjobs", "--all"], check=True)
    started = {job["metadata"]["name"]: job["spec"]["entrypoint"] for job in jobs if not job["spec"].get("suspend")}
    assert started == {"my-sweep": "sh infra/stop-if-refused.sh python sweeps/dgpvae_hirid.py --seed 1"}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_what_no_schema_checks(overlay):
    ((cluster,), jobs) = of_kind(overlay, "RayCluster"), of_kind(overlay, "RayJob")
    spec = dict(cluster["spec"])
    assert (spec["rayVersion"], spec["authOptions"]["mode"]) == (version("ray"), "token")
    assert all(group["minReplicas"] <= group["maxReplicas"] for group in spec["workerGroupSpecs"])
    ((group,), (config,)) = spec["workerGroupSpecs"], of_kind(overlay, "ConfigMap")
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    size = f"nodes={group['maxReplicas']},cpus={limits['cpu']},gpus={limits.get('nvidia.com/gpu', 0)}"
    assert config["data"]["MEDSWEEP_AUTOSCALE"] == size.removesuffix(",gpus=0")
    assert {reference["name"] for reference in everything_under("configMapRef", rendered(overlay))} == {
        config["metadata"]["name"]
    }
    del spec["gcsFaultToleranceOptions"], spec["upgradeStrategy"]
    assert all(job["spec"]["rayClusterSpec"] == spec and job["spec"]["backoffLimit"] for job in jobs)
    assert sorted(job["metadata"]["name"].replace("-", "_") for job in jobs) == SCRIPTS

    assert not of_kind(overlay, "Secret") + of_kind(overlay, "Ingress")
    assert all("type" not in service["spec"] for service in of_kind(overlay, "Service"))
    guarded = [policy["spec"]["podSelector"]["matchLabels"] for policy in of_kind(overlay, "NetworkPolicy")]
    for pod in pod_templates(overlay):
        assert pod["metadata"]["labels"] in guarded
        for container in pod["spec"]["containers"]:
            assert re.fullmatch(r".+:\d+\.\d+.*", container["image"])
            assert {"cpu", "memory"} <= set(container["resources"]["limits"])
            assert container["name"] == "submitter" or {"readinessProbe", "livenessProbe"} <= set(container)
            assert all("valueFrom" in entry for entry in container.get("env", []) if "PASSWORD" in entry["name"])


@pytest.mark.parametrize(("old", "new"), [("newTag: 0.2.0", "newTag: 0.2.1"), ("us-east-1", "eu-west-1")])
def test_a_new_image_or_setting_restarts_the_long_lived_cluster(tmp_path, old, new):
    """KubeRay replaces the pods if the strategy is Recreate and the spec has changed. It watches no ConfigMap."""
    edited = shutil.copytree(ROOT / "infra", tmp_path / "infra") / "overlays/gpu/kustomization.yaml"
    edited.write_text(edited.read_text().replace(old, new))
    (before,) = of_kind("gpu", "RayCluster")
    (after,) = (resource for resource in rendered("gpu", tmp_path / "infra") if resource["kind"] == "RayCluster")
    assert after["spec"] != before["spec"] and after["spec"]["upgradeStrategy"] == {"type": "Recreate"}


@pytest.mark.parametrize(
    ("name", "mended_in"),
    [("redis", "7.4.10"), ("chrislusf/seaweedfs", "4.34")],
    ids=["CVE-2025-49844 and later ways to run code", "CVE-2026-54917 and CVE-2026-55874"],
)
def test_no_image_is_older_than_a_known_security_fix(name, mended_in):
    images = dict(image.split(":") for image in everything_under("image", rendered("cpu-trial")))
    assert Version(images[name].partition("-")[0]) >= Version(mended_in)


def test_mlflows_pod_migrates_the_database_that_its_server_opens():
    (pod,) = (pod["spec"] for pod in pod_templates("gpu") if pod["metadata"]["labels"]["medsweep/role"] == "mlflow")
    ((migration,), (server,)) = pod["initContainers"], pod["containers"]
    *command, database = migration["command"]
    assert command == ["mlflow", "db", "upgrade"] and f"--backend-store-uri={database}" in server["command"]
    assert migration["image"] == server["image"] and migration["env"][0] in server["env"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """As the long-lived one is, with its GCS in Redis."""
    with servers.redis(tmp_path_factory.mktemp("redis")) as redis:
        home = Home(
            tmp_path_factory.mktemp("home"), {"RAY_REDIS_ADDRESS": f"127.0.0.1:{redis.port}"} | redis.environment
        )
        with ray_cluster(ROOT, home.environment, "--num-cpus=1", f"--redis-password={servers.PASSWORD}") as cluster:
            cluster.home = home
            yield cluster


@pytest.mark.ray
def test_the_submitter_fails_before_kuberay_gives_up_on_a_silent_head(cluster):
    """After 300 s KubeRay fails the job with JobStatusCheckTimeoutExceeded, which it does not retry."""
    job = of_kind("gpu", "RayJob")[0]["spec"]
    pod = job["submitterPodTemplate"]["spec"]
    probe = pod["containers"][0]["livenessProbe"]
    seconds = probe["periodSeconds"] * (probe["failureThreshold"] + 1) + pod["terminationGracePeriodSeconds"]
    assert seconds < 200 and probe["timeoutSeconds"] <= probe["periodSeconds"]
    assert (pod["restartPolicy"], job["submitterConfig"]["backoffLimit"]) == (
        "Never",
        0,
    )  # a second would only wait

    def passes(port):
        environment = os.environ | {"RAY_DASHBOARD_ADDRESS": f"127.0.0.1:{port}"}  # as KubeRay sets it
        return subprocess.run(probe["exec"]["command"], env=environment).returncode == 0

    servers.program("wget")
    assert passes(cluster.dashboard) and not passes(servers.free_port())


@pytest.mark.drill
def test_a_refused_sweep_stops_its_job_and_any_other_error_fails_it(cluster):
    """KubeRay retries only a job that is FAILED."""
    (entrypoint,) = (job["spec"]["entrypoint"] for job in of_kind("gpu", "RayJob") if "own-" in job["metadata"]["name"])

    def outcome(command):
        submit = ["bash", "-c", f"ray job submit -- {command}"]
        environment = cluster.client | {"SWEEP_FLAGS": "--trials 0"}
        return subprocess.run(submit, env=environment, capture_output=True, text=True).stdout

    assert re.search(r"--trials.*\nA retry would be refused.*Job '\w+' was stopped", outcome(entrypoint), re.S)
    assert re.search(r"Job '\w+' failed.*exit code 1", outcome(entrypoint.partition("python")[0] + "false"), re.S)


# The jobs differ only in their script, and tests/platform/test_scripts.py runs each of those without Ray.
@pytest.mark.ray
@pytest.mark.parametrize(
    "script", [pytest.param(name, marks=[pytest.mark.drill] * (name != "dgpvae_hirid")) for name in SCRIPTS]
)
def test_a_jobs_entry_point_and_runtime_environment_run(cluster, script, acdc_folder, sprites_folder, tmp_path):
    jobs = [
        job["spec"] for overlay in OVERLAYS for job in of_kind(overlay, "RayJob") if script in job["spec"]["entrypoint"]
    ]
    ((entrypoint, runtime_environment),) = {(job["entrypoint"], job["runtimeEnvYAML"]) for job in jobs}
    (tmp_path / "env.yaml").write_text(runtime_environment)
    flags = f"--name {script} --preset quick --steps 1 --trials 1 --confirm 0 --no-test "
    data = {"acdc": f"{acdc_folder} --set base_width=2", "hirid": "demo", "model": "demo"}
    flags += f"--data {data.get(script.split('_')[1], sprites_folder)}"
    submit = f"ray job submit --runtime-env {tmp_path}/env.yaml -- {entrypoint}"
    subprocess.run(["bash", "-c", submit], env=cluster.client | {"SWEEP_FLAGS": flags}, check=True)
    assert cluster.home.status(script)["state"] == "finished"
