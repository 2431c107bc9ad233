import pytest

from medsweep.cli.app import main
from medsweep.journal import writer


@pytest.fixture
def medsweep(command, monkeypatch):
    """Runs the command in this process, and gives its output."""
    monkeypatch.setattr(writer, "SECONDS_BETWEEN_SEGMENTS", 0)

    def run(*arguments, status=0):
        finished = command(main, "medsweep", *arguments)
        assert finished.status == status, finished.output
        return finished.output

    return run
