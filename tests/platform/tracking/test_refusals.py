"""Refusals and outages, as MLflow's own client raises them."""

import ssl
import subprocess
from dataclasses import replace

import pytest
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.utils.models import _parse_model_uri

from medsweep.cli.doctor.checks import check_services
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.tracking.access import checked_tracker
from medsweep.tracking.refusals import explained, is_outage
from medsweep_datasets import InputError
from tests import servers, tiny
from tests.platform.tracking.stand_in import stand_in

FLAGS = ["--name", "s", "--confirm", 0, "--steps", 6]


@pytest.mark.parametrize(
    ("status", "body", "advice"),
    [
        (401, b"You are not authenticated.", "MLFLOW_TRACKING_PASSWORD"),
        (401, b'{"message": "Unauthorized"}', "MLFLOW_TRACKING_PASSWORD"),
        (403, b"Permission denied", "EDIT permission"),
        (413, b"<html>413 Request Entity Too Large</html>", "client_max_body_size"),
        (413, b'{"message": "Request size limit exceeded"}', "client_max_body_size"),
        (200, b"<html>Sign in" + b" to go on" * 1000, "a login page"),
        (429, b"Too Many Requests", None),
        (500, b'{"error_code": "INTERNAL_ERROR"}', None),
        (503, b'{"message": "no upstream"}', None),
        (522, b"Connection timed out", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_stops_a_sweep_at_its_start_and_an_outage_does_not(home, monkeypatch, status, body, advice):
    with stand_in(lambda *request: (status, body)) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{address}")
        if advice:
            with pytest.raises(InputError, match=advice) as refusal:
                checked_tracker("m", registers=True)
            assert len(str(refusal.value)) < 1000
        else:
            assert checked_tracker("m", registers=True).client


def test_an_unknown_certificate_is_a_refusal(home, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = [servers.program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with stand_in(lambda *request: (200, b"{}"), tls) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"https://{address}")
        with pytest.raises(InputError, match="MLFLOW_TRACKING_SERVER_CERT_PATH"):
            checked_tracker("m", registers=True)


def test_a_bucket_that_denies_an_artifact_is_a_refusal(monkeypatch):
    with stand_in(lambda *request: (403, b"<Error><Code>AccessDenied</Code></Error>")) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", f"http://{address}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, servers.PASSWORD)
        with pytest.raises(Exception, match="AccessDenied") as denied:
            get_artifact_repository("s3://artifacts/1").log_artifact(__file__)
    assert not is_outage(denied.value) and "AWS_*" in explained(denied.value)


@pytest.mark.parametrize("variable", ["MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"])
def test_databricks_is_refused_before_training(run_sweep, home, monkeypatch, variable):
    monkeypatch.setenv(variable, "databricks")
    monkeypatch.setattr("medsweep.tracking.tracker.MlflowClient", lambda *uri: pytest.fail("a client was made"))
    assert f"Unset {variable}" in run_sweep(sweep=tiny.SWEEP, status=2)
    assert not list(home.path.glob("storage/sweeps/*/journal"))


def test_a_sweep_in_a_deleted_experiment_is_refused_until_it_is_restored_or_moved(
    run_sweep, medsweep, home, monkeypatch
):
    run_sweep(*FLAGS, "--trials", 1, "--model-name", "chosen")
    first = home.client.get_experiment_by_name("chosen").experiment_id
    home.client.delete_experiment(first)
    assert f"mlflow experiments restore -x {first}" in run_sweep(*FLAGS, "--trials", 2, status=2)
    assert len(home.status("s")["trials"]) == 1
    run_sweep("--name", "t", "--confirm", 0, "--trials", 1)
    output = medsweep("sync", "--all", status=1)
    assert "s: The MLflow experiment chosen is deleted" in output and "\n  t:" not in output

    home.client.restore_experiment(first)
    run_sweep(*FLAGS, "--trials", 2)
    home.client.delete_experiment(first)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "another")
    run_sweep(*FLAGS, "--trials", 3)
    home.assert_tracked_once("s")

    home.client.delete_experiment(home.client.get_experiment_by_name("another").experiment_id)
    assert "Deleted s." in medsweep("delete", "s", "--yes")


def test_the_doctor_leaves_a_local_tracker_as_it_was(home):
    (found,) = (found for found in check_services(None, []) if found.subject == "MLflow")
    assert found.is_ok and "takes an experiment" in found.text
    assert [experiment.name for experiment in home.client.search_experiments()] == ["Default"]
    assert not home.client.search_registered_models() and not list(home.path.glob("mlflow-artifacts/*"))


def test_any_value_of_a_task_gives_a_model_name_of_its_own(home, hirid_folder):
    sweep = replace(tiny.SWEEP, recipe=replace(tiny.RECIPE, task=("fault",)))
    values = ["a_b", "a/b", "a:b", "a@b", "a#b", "a?b", "a\\b", "s3://a/b", "a" * 300, "a" * 301]
    names = [make_plan(sweep, Options(data=hirid_folder, set={"fault": value})).model_name for value in values]
    assert names[0] == "tiny-hirid-simulated-fault-a_b" and max(map(len, names)) <= 256
    for name in names:
        home.client.create_registered_model(name)  # which refuses a second of one name
        assert _parse_model_uri(f"models:/{name}/1").name == _parse_model_uri(f"models:/{name}@champion").name == name
