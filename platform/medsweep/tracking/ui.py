"""MLflow's own pages, for the one who started them. Every account of a machine can reach its loopback ports."""

import logging
import os
import secrets
import socket
import warnings
from collections.abc import Callable
from importlib.resources import files

import uvicorn
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from medsweep import settings
from medsweep.console import console, say
from medsweep.journal.state import SweepState
from medsweep.tracking.copier import experiment_of
from medsweep.tracking.leaderboard import view_tag
from medsweep.tracking.refusals import reaching_mlflow
from medsweep.tracking.tracker import open_client
from medsweep_datasets import InputError

_HOST = "127.0.0.1"
_REFUSAL = "Open the last link that `medsweep ui` printed. Each link works once."
# MLflow's pages start in their mode for language models, with a chat assistant open. A user's own choices stay.
_FIRST_VISIT = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""


class Gate:
    """Lets in only browsers that have opened a printed link, which gives them a cookie.

    A link works once, since a browser's history or command line may show it to others. `announce` gets each new token.
    """

    def __init__(self, app: ASGIApp, cookie: str, announce: Callable[[str], None]) -> None:
        self._app, self._cookie, self._announce = app, cookie, announce
        self._session = secrets.token_urlsafe(32)
        self._renew_token()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app if scope["type"] == "lifespan" else self._answer(HTTPConnection(scope))
        await app(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> ASGIApp:
        if _is_same(request.query_params.get("token"), self._token):
            self._renew_token()
            welcome = RedirectResponse("/", status_code=303)
            welcome.set_cookie(self._cookie, self._session, httponly=True, samesite="strict")
            return welcome
        # A browser also sends the cookie for a page from another of this machine's ports.
        own_origin = f"http://{request.headers.get('host')}"
        is_own_page = request.headers.get("origin", own_origin) == own_origin
        if is_own_page and _is_same(request.cookies.get(self._cookie), self._session):
            return _front_page() if request.url.path == "/" else self._app
        return PlainTextResponse(_REFUSAL, status_code=403)

    def _renew_token(self) -> None:
        self._token = secrets.token_urlsafe(32)
        self._announce(self._token)


def experiment_with_view(state: SweepState) -> str | None:
    """The id of the experiment that has the sweep's leaderboard. If there is none, it says what to do."""
    with reaching_mlflow():
        experiment = experiment_of(client := open_client(), state)
        if experiment and view_tag(state) in client.get_experiment(experiment).tags:
            return experiment
    say(f"MLflow has no leaderboard of {state.created.name}. `medsweep sync {state.created.name}` adds it.")
    return None


def serve(port: int, page: str) -> None:
    """Until Ctrl-C. The links open `page`. MLflow's app runs in this process, so it has no port of its own."""
    try:  # first, so that no link leads to another account's server
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Give another --port."
        ) from None

    def announce(token: str) -> None:
        link = f"http://{_HOST}:{port}/?token={token}{page}"  # a browser keeps the page through the redirection
        console.print(f"Open {link} in a browser. The link works once. Ctrl-C stops the pages.", soft_wrap=True)

    with listener:
        gate = Gate(_mlflow_app(), f"medsweep-{port}", announce)
        uvicorn.Server(uvicorn.Config(gate, log_level="error", ws="none")).run([listener])


def _front_page() -> ASGIApp:
    page = (files("mlflow.server") / "js/build/index.html").read_text(encoding="utf-8")
    return HTMLResponse(page.replace("<head>", f"<head>{_FIRST_VISIT}", 1), headers={"X-Frame-Options": "SAMEORIGIN"})


def _mlflow_app() -> ASGIApp:
    """As `mlflow server` sets up its workers."""
    open_client().search_experiments(max_results=1)
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")  # for features that sweeps do not use
    from mlflow.server import constants

    os.environ |= {
        constants.BACKEND_STORE_URI_ENV_VAR: settings.tracking_uri(),
        constants.REGISTRY_STORE_URI_ENV_VAR: settings.tracking_uri(),
        constants.ARTIFACT_ROOT_ENV_VAR: "mlflow-artifacts:/",
        constants.SERVE_ARTIFACTS_ENV_VAR: "true",
        constants.ARTIFACTS_DESTINATION_ENV_VAR: str(settings.own_artifacts()),
    }
    with warnings.catch_warnings(action="ignore"):  # of what MLflow itself uses
        from mlflow.server.fastapi_app import app

    logging.getLogger("mlflow.server.handlers").setLevel(
        logging.CRITICAL
    )  # the pages probe for features, and get errors
    return app


def _is_same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(errors="replace"), secret.encode())
