import pytest

from medsweep.journal import writer
from tests import servers

# MLflow's own settings, but that it checks a password once.
AUTH_SETTINGS = """[mlflow]
default_permission = READ
database_uri = sqlite:///basic_auth.db
admin_username = admin
auth_cache_ttl_seconds = 600
"""


@pytest.fixture(scope="session")
def server_uri(tmp_path_factory):
    """Of a real server with logins, as its administrator."""
    folder = tmp_path_factory.mktemp("mlflow")
    (folder / "auth.ini").write_text(AUTH_SETTINGS)
    with servers.mlflow(
        folder, login=True, environment={"MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini")}
    ) as server:
        yield server.environment["MLFLOW_TRACKING_URI"]


@pytest.fixture
def medsweep(medsweep, monkeypatch):
    monkeypatch.setattr(writer, "SECONDS_BETWEEN_SEGMENTS", 0)
    return medsweep
