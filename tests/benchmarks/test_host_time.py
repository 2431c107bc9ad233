import json
import sys

import pytest

from benchmarks import host_time


@pytest.mark.slow
def test_it_runs_and_times_each_part(tmp_path, monkeypatch):
    flags = ["--device=cpu", "--pack=2", "--rounds=1", f"--json={tmp_path / 'out.json'}"]
    monkeypatch.setattr(sys, "argv", ["benchmark", *flags])
    host_time.main()
    parts = json.loads((tmp_path / "out.json").read_text())["milliseconds"]
    assert parts.keys() == {"initialise", "seat", "read back", "store", "the rest", "in all", "bare write"}
    assert all(time > 0 for (time,) in parts.values())
