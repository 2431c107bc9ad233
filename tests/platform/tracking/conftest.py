import pytest

from medsweep.journal import writer


@pytest.fixture
def medsweep(medsweep, monkeypatch):
    monkeypatch.setattr(writer, "SECONDS_BETWEEN_SEGMENTS", 0)
    return medsweep
