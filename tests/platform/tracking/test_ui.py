"""`medsweep ui`, as a real server."""

import os
import re
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import requests

from medsweep.cli.app import main
from tests import servers

MODELS = "/ajax-api/2.0/mlflow/registered-models"
DELETE_ALIAS = f"{MODELS}/alias?name=m&alias=champion"


def status_for_another_user(port, request):
    """As `nobody`, where we may be."""
    script = f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf '%s\\r\\n' \"$@\" >&3; head -n 1 <&3"
    head = [f"{request} HTTP/1.1", f"Host: 127.0.0.1:{port}", "Connection: close", ""]
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    return int(subprocess.check_output(["bash", "-c", script, "-", *head], cwd="/", **user).split()[1])


@pytest.fixture
def ui(home):
    port = servers.free_port()
    command = [sys.executable, "-m", "medsweep", "ui", "--port", str(port)]
    with subprocess.Popen(command, env=home.environment, cwd=home.path, stdout=subprocess.PIPE, text=True) as server:
        server.port, server.next_link = port, lambda: re.search(r"http://\S+", server.stdout.readline())[0]
        yield server
        server.kill()


@pytest.mark.slow
def test_only_the_one_who_has_the_link_gets_in(ui, home):
    client, base, link = home.client, f"http://127.0.0.1:{ui.port}", ui.next_link()
    run = client.create_run(client.create_experiment("e", (home.path / "mlflow-artifacts").as_uri())).info.run_id
    client.log_text(run, "a report", "report.txt")
    client.create_registered_model("m")
    client.set_registered_model_alias("m", "champion", client.create_model_version("m", "file:///model").version)

    for request in ("GET /", "GET /?token=", f"GET {MODELS}/search", f"DELETE {DELETE_ALIAS}", "POST /graphql"):
        assert status_for_another_user(ui.port, request) == 403
    process, token = psutil.Process(ui.pid), link.partition("=")[2]
    assert token not in str([process.cmdline(), process.environ()]) and not process.children()
    assert [connection.laddr for connection in process.net_connections() if connection.status == "LISTEN"] == [
        ("127.0.0.1", ui.port)
    ]

    browser = requests.Session()
    page = browser.get(link)
    assert (page.url, "MLflow" in page.text) == (f"{base}/#/experiments", True)
    assert browser.get(f"{base}/{re.search(r'static-files/static/js/[^ >]+[.]js', page.text)[0]}").ok
    assert browser.get(f"{base}/get-artifact", params={"run_uuid": run, "path": "report.txt"}).text == "a report"
    assert status_for_another_user(ui.port, f"GET /?token={token}") == 403
    assert requests.Session().get(ui.next_link()).ok

    alias = {"name": "m", "alias": "champion"}
    from_another_port = browser.delete(f"{base}{MODELS}/alias", json=alias, headers={"Origin": "http://127.0.0.1:1"})
    assert (from_another_port.status_code, list(client.get_registered_model("m").aliases)) == (403, ["champion"])
    assert browser.delete(f"{base}{MODELS}/alias", json=alias, headers={"Origin": base}).ok
    assert not client.get_registered_model("m").aliases

    ui.send_signal(signal.SIGINT)
    assert ui.wait(30) == 0


def test_no_link_is_printed_for_a_port_that_is_taken(command):
    with socket.create_server(("127.0.0.1", 0)) as other:
        refused = command(main, "medsweep", "ui", "--port", other.getsockname()[1])
    assert (refused.status, "--port" in refused.output, "http" in refused.output) == (2, True, False)
