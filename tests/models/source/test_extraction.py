import importlib
import sys

from medsweep_models.source.extraction import extracted_source

SCRIPT = """
from __future__ import annotations
import math, json
from os import getcwd, sep

SCALE = 2
score = getcwd()

def helper(x):
    score = math.sqrt(x)
    return [SCALE * score for _ in sep]

class Wanted:
    def __call__(self):
        return helper(9)

if __name__ == "__main__":
    print(json.dumps(score))
"""


def test_extracted_source_has_all_that_a_definition_uses_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "my_script.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(tmp_path)
    source, defined = extracted_source(importlib.import_module("my_script").Wanted), {}
    del sys.modules["my_script"]
    exec(source, defined)
    assert defined["Wanted"]()() == [6.0]
    assert defined.keys() == {"__builtins__", "annotations", "math", "sep", "SCALE", "helper", "Wanted"}
    assert extracted_source(lambda: 0) is None
