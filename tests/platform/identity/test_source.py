import importlib
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from medsweep.identity.source import is_same_source, source_hash
from medsweep.identity.sweep_identity import source_to_accept
from medsweep.journal.facts import Created
from medsweep.journal.state import SweepState
from medsweep_datasets import InputError
from medsweep_models import ExactScores, Objective, dgpvae, sdtnet
from tests import tiny


@pytest.mark.parametrize("hand_over", [lambda build: build, lambda build: partial(tiny.TinyTrial, partial(build))])
def test_the_hash_follows_what_a_recipe_imports_and_nothing_else(tmp_path, monkeypatch, hand_over):
    for name, text in {"my_trial": "import my_layers\ndef build(): ...", "my_layers": "", "my_notes": ""}.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    recipe = replace(tiny.RECIPE, build=hand_over(importlib.import_module("my_trial").build))
    del sys.modules["my_trial"], sys.modules["my_layers"]

    original = source_hash(recipe)
    (tmp_path / "my_notes.py").write_text("WIDTH = 2")
    assert source_hash(recipe) == original
    (tmp_path / "my_layers.py").write_text("WIDTH = 2")
    assert source_hash(recipe) != original


def test_the_hash_covers_scoring_code_in_files_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "my_scores.py").write_text("def measure(): ...")
    monkeypatch.syspath_prepend(tmp_path)
    measure = importlib.import_module("my_scores").measure
    del sys.modules["my_scores"]
    recipes = [
        replace(tiny.RECIPE, exact=ExactScores(measure, hash)),
        replace(tiny.RECIPE, objectives=(Objective("error", "min", measure),)),
    ]
    before = [source_hash(recipe) for recipe in recipes]
    (tmp_path / "my_scores.py").write_text("def measure(): return 1")
    for recipe, recorded in zip(recipes, before, strict=True):
        assert not is_same_source(recorded, source_hash(recipe))
        assert is_same_source(source_hash(tiny.RECIPE), source_hash(recipe))  # a sweep that has no record of it


@pytest.mark.parametrize(
    ("recipe", "scoring"),
    [(dgpvae.RECIPE, "icu/mortality.py"), (dgpvae.IMAGE_RECIPE, "metrics/dci.py"), (sdtnet.RECIPE, "metrics/dice.py")],
)
def test_a_shipped_recipes_hash_covers_its_scoring(monkeypatch, recipe, scoring):
    before, read = source_hash(recipe), Path.read_text
    monkeypatch.setattr(Path, "read_text", lambda file, **how: read(file, **how) + "\n" * file.match(scoring))
    assert not is_same_source(before, source_hash(recipe))


def test_resume_anyway_accepts_changed_code_and_nothing_else():
    identity = {"objective": "error", "source": "old", "seed": 0}
    state = SweepState([Created("id", "s", "script", identity, "min", [], "data", "model")])
    assert source_to_accept(state, identity | {"source": "new"}, resume_anyway=True) == "new"
    with pytest.raises(InputError, match="or --resume-anyway"):
        source_to_accept(state, identity | {"source": "new"}, resume_anyway=False)
    with pytest.raises(InputError, match="the seed, 0 -> 1"):
        source_to_accept(state, identity | {"source": "new", "seed": 1}, resume_anyway=True)
