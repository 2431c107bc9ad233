"""Real servers on loopback, which a test starts and stops. Without its program, a test is skipped."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import pytest
import requests

from tests.records import wait_for

BUCKET = "medsweep"
PASSWORD = "planted-s3cret-91c4"  # of every server, so that one search finds any leak


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def program(name):
    if not (found := shutil.which(name)):
        pytest.skip(f"needs {name} on the PATH: see docs/development.md")
    return found


class Server:
    """`environment` is what its clients need."""

    def __init__(self, command, log, is_ready, environment=None, **popen):
        self._command, self.log, self._is_ready, self._popen = list(map(str, command)), log, is_ready, popen
        self.environment = environment

    def start(self):
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command, stdout=log, stderr=log, start_new_session=True, **self._popen
            )

        def is_up():
            assert self._process.poll() is None, self.log.read_text()[-3000:]
            with suppress(Exception):
                return self._is_ready()

        try:
            wait_for(is_up)
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self):
        """With all that it started, and without warning."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    __enter__ = start

    def __exit__(self, *error):
        self.stop()


def s3(folder):
    port, keys = free_port(), {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": PASSWORD}
    command = [program("weed"), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [f"-s3.port={port}", "-s3.port.iceberg=0", "-volume.max=50", "-master.volumeSizeLimitMB=64"]
    command += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
    command += [f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")]
    endpoint = f"http://127.0.0.1:{port}"

    def is_ready():
        if not listens(port):
            return False
        client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **{k.lower(): v for k, v in keys.items()})
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=BUCKET)
        return client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")

    settings = keys | {"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1"}
    return Server(command, folder / "log", is_ready, settings, env=os.environ | keys, cwd=folder)


def redis(folder):
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--requirepass", PASSWORD, "--save", ""]
    settings = {"MEDSWEEP_REDIS_URL": f"redis://:{PASSWORD}@127.0.0.1:{port}/1"}
    server = Server(command, folder / "log", lambda: listens(port), settings, cwd=folder)
    server.port = port
    return server


@contextmanager
def postgres():
    """Gives its URI."""
    tools, port = Path(program("initdb")).resolve().parent, free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        user = {"cwd": folder}
        if os.geteuid() == 0:  # which it refuses
            user["user"] = "nobody"
            shutil.chown(folder, "nobody")
        subprocess.run([tools / "initdb", "-D", "data", "-U", "mlflow", "-N"], check=True, capture_output=True, **user)
        command = [tools / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
        ready = [tools / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        with Server(command, Path(folder, "log"), lambda: not subprocess.call(ready), **user):
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"


def mlflow(folder, database=None, artifacts=None, login=False, environment=None):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", "1"]
    command += ["--backend-store-uri", database or f"sqlite:///{folder}/server.db"]
    command += ["--artifacts-destination", artifacts or folder / "artifacts", *["--app-name", "basic-auth"] * login]
    own = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORD,
        "MLFLOW_FLASK_SERVER_SECRET_KEY": "for a test",
    }
    settings = {"MLFLOW_TRACKING_URI": f"http://{f'admin:{PASSWORD}@' * login}127.0.0.1:{port}"}

    def is_ready():
        return requests.get(f"http://127.0.0.1:{port}/health", timeout=5).ok

    return Server(
        command, folder / "mlflow.log", is_ready, settings, env=os.environ | own | (environment or {}), cwd=folder
    )


@contextmanager
def kubernetes(folder):
    """An API server with nothing behind it. Gives the start of a kubectl command."""
    etcd, peer, api = (free_port() for _ in range(3))
    key, tokens = folder / "key.pem", folder / "tokens.csv"
    subprocess.run([program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    tokens.write_text(f"{PASSWORD},tester,1,system:masters\n")
    store = [program("etcd"), f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://127.0.0.1:{peer}"]
    store += [f"--{flag}-client-urls=http://127.0.0.1:{etcd}" for flag in ("listen", "advertise")]
    server = [program("kube-apiserver"), f"--etcd-servers=http://127.0.0.1:{etcd}", f"--cert-dir={folder}"]
    server += [f"--secure-port={api}", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"]
    server += ["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"]
    server += [f"--token-auth-file={tokens}", "--service-account-issuer=https://127.0.0.1"]
    server += [f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"]
    kubectl = [program("kubectl"), f"--kubeconfig={os.devnull}", f"--server=https://127.0.0.1:{api}"]
    kubectl += [f"--token={PASSWORD}", f"--certificate-authority={folder}/apiserver.crt", f"--cache-dir={folder}/cache"]

    def is_ready():
        return (
            listens(api) and not subprocess.run([*kubectl, "get", "--raw", "/readyz"], capture_output=True).returncode
        )

    with Server(store, folder / "etcd.log", lambda: listens(etcd)), Server(server, folder / "api.log", is_ready):
        yield kubectl
