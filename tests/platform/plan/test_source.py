"""Which edits make another sweep, in a script, in a module that it imports and in a notebook's cells."""

import importlib
import itertools
import linecache
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import pytest

from medsweep.plan import definitions
from medsweep.plan.source import is_same_source, source_of
from medsweep_datasets import InputError
from medsweep_models import ExactScores, Objective, dgpvae, sdtnet
from tests import tiny


def source_hash(recipe):
    return source_of(recipe).hash


LAYERS = """
from torch import relu as activation

GAINS = {}
SLOPE = 1

def registered(kind):
    GAINS[kind.__name__] = kind
    return kind

@registered
class Double:
    factor = 2

def block(inputs):
    return activation(inputs) * GAINS["Double"].factor * SLOPE

def sketch():
    return "a picture"
"""
STUDY = """
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import nn

import my_layers
from medsweep import Budget, Sweep
from medsweep_models import Objective
from medsweep_models.own import module_recipe

WIDTHS = [8]
WIDTHS.append(4)
WEIGHTS = torch.tensor([1.0, 3.0])

@dataclass(frozen=True)
class Config:
    learning_rate: float = 0.001
    batch_size: int = 32

class Network(nn.Module):
    "A network."

    def __init__(self, config, shape):
        super().__init__()
        self.linear = nn.Linear(shape[0], WIDTHS[-1])

    @property
    def scale(self):
        return 0.25

    def forward(self, inputs):
        sweep = my_layers.block(self.linear(inputs))  # a local variable
        return sweep * self.scale

def make_loss(power):
    def loss(network, config, inputs, target):
        return (WEIGHTS * (network(inputs) - target) ** power).mean()
    return loss

@torch.no_grad()
def score(outputs, target, cut):
    return (outputs > cut) == target

def plot(trial):
    return {"title": my_layers.sketch()}

RECIPE = module_recipe(
    "own", Config, Network, lambda data, split: data[:100], make_loss(2), partial(score, cut=0.5), Objective("a", "max")
)
sweep = Sweep(replace(RECIPE, figures=plot), "demo", {}, {"full": Budget(trials=12, steps=9, first_rung=3, seeds=1)})
"""
SAME = [
    ("# a local variable", "# any other comment"),
    ("import torch\n", "# A heading.\n\n\nimport torch\nimport json\n"),
    ('"A network."', '"Another docstring."'),
    ("nn.Linear(shape[0], WIDTHS[-1])", "nn.Linear(\n            shape[0],\n            WIDTHS[-1],\n        )"),
    ("Network, lambda", "Network,\n    lambda"),
    ("def forward(self, inputs):", "def forward(self, inputs: torch.Tensor) -> torch.Tensor:"),
    ("trials=12", "trials=24, finalists=3"),
    ("seeds=1", "seeds=5"),
    ('"title"', '"another title"'),
    ('"a picture"', '"another picture"'),
    ("WIDTHS = [8]", "WIDTHS: list[int] = [8]"),
    ("        sweep = my", "        sweep: torch.Tensor = my"),
    ("from torch import nn", "import torch.nn as nn"),
    ("RECIPE = mod", "torch.set_printoptions(precision=4)\nRECIPE = mod"),
]
OTHER = [
    ("nn.Linear", "nn.LazyLinear"),
    ("WIDTHS = [8]", "WIDTHS = [16]"),
    ("append(4)", "append(5)"),
    ("[1.0, 3.0]", "[1.0, 4.0]"),
    ("0.001", "0.002"),
    ("0.25", "0.5"),
    (".mean()", ".sum()"),
    ("make_loss(2)", "make_loss(4)"),
    ("outputs > cut", "outputs >= cut"),
    ("cut=0.5", "cut=0.6"),
    ("data[:100]", "data[:200]"),
    ('"max"', '"min"'),
    ("relu as", "tanh as"),
    ("factor = 2", "factor = 3"),
    ("RECIPE = mod", "alias = WIDTHS\nalias[-1] = 6\nRECIPE = mod"),
    ("RECIPE = mod", "def widen(widths):\n    widths.append(7)\nwiden(WIDTHS)\nRECIPE = mod"),
    ("RECIPE = mod", "setattr(my_layers, 'SLOPE', 5)\nRECIPE = mod"),
    ("activation(inputs) *", "activation(inputs) +"),
]
_cells = itertools.count()


@pytest.fixture(params=["script", "notebook"])
def hash_after(request, tmp_path, monkeypatch):
    def hash_after(old="", new=""):
        assert old in STUDY + LAYERS
        folder = tmp_path / str(next(_cells))  # each in another place
        folder.mkdir()
        study, main = STUDY.replace(old, new), ModuleType("__main__")
        (folder / "my_layers.py").write_text(LAYERS.replace(old, new))
        if request.param == "script":
            Path(file := str(folder / "study.py")).write_text(study)
            main.__file__ = file
        else:  # as IPython keeps a cell
            file = f"<cell {folder.name}>"
            monkeypatch.setitem(linecache.cache, file, (len(study), None, study.splitlines(keepends=True), file))
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            patch.setitem(sys.modules, "__main__", main)
            try:
                exec(compile(study, file, "exec"), vars(main))
                return source_hash(main.sweep.recipe)
            finally:
                del sys.modules["my_layers"]

    return hash_after


@pytest.mark.slow
def test_an_edit_that_changes_no_result_keeps_the_sweep(hash_after):
    original = hash_after()
    assert [edit for edit in SAME if hash_after(*edit) != original] == []


@pytest.mark.slow
def test_each_edit_to_a_network_a_loss_or_a_score_makes_another_sweep(hash_after):
    hashes = {hash_after(*edit): edit for edit in [*OTHER, ("", "")]}
    assert [edit for edit in OTHER if edit not in hashes.values()] == []


def test_code_with_no_text_at_all_is_told_apart():
    recipes = [replace(tiny.RECIPE, build=eval(f"lambda: {width}")) for width in (1, 2, 1)]
    first, second, third = map(source_hash, recipes)
    assert first == third != second


@pytest.fixture
def my_scores(tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "my_scores.py").write_text(f"from medsweep_models import Findings\n{text}")

    write("def measure(): return Findings({'a': 1}, {'picture': 1})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module("my_scores"), write
    del sys.modules["my_scores"]


def test_exact_scores_may_be_added_and_drawn_otherwise_but_not_edited(my_scores):
    module, write = my_scores

    def hash_after(text):
        write(text)
        return source_hash(replace(tiny.RECIPE, exact=ExactScores(importlib.reload(module).measure, hash)))

    recorded = hash_after("def measure(): return Findings({'a': 1}, {'picture': 1})")
    assert is_same_source(source_hash(tiny.RECIPE), recorded)
    assert hash_after("def measure(): return Findings({'a': 1}, figures={'picture': 2})") == recorded
    assert not is_same_source(recorded, hash_after("def measure(): return Findings({'a': 2}, {'picture': 1})"))


def test_a_file_that_was_edited_and_not_reloaded_is_refused(my_scores):
    module, write = my_scores
    recipe = replace(tiny.RECIPE, objectives=(Objective("error", "min", module.measure),))
    recorded = source_hash(recipe)
    write("# A comment.\ndef measure(): return Findings({'a': 1}, {'picture': 1})")
    assert source_hash(recipe) == recorded
    write("def measure(): return Findings({'a': 2}, {'picture': 1})")
    with pytest.raises(InputError, match=r"my_scores\.py has changed since it was imported"):
        source_hash(recipe)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "computing"),
    [
        (dgpvae.RECIPE, ["dgpvae/model.py", "kernels/cauchy.py", "fused/recurrence.py", "probe.py", "dci.py"]),
        (dgpvae.IMAGE_RECIPE, ["dgpvae/posterior.py", "metrics/dci.py", "metrics/dci_estimate.py"]),
        (sdtnet.RECIPE, ["networks/anatomy.py", "sdtnet/losses.py", "metrics/dice.py"]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_shipped_recipes_hash_covers_what_it_computes_and_no_plot_or_card(monkeypatch, recipe, computing):
    def hash_after_editing(*files):
        def edited(file, **how):
            text = read(file, **how)
            return text.replace("    return ", "    return 0, ") if any(map(file.match, files)) else text

        with monkeypatch.context() as patch:
            patch.setattr(Path, "read_text", edited)
            patch.setattr(definitions, "_as_first_read", {})
            return source_hash(recipe)

    read, original = Path.read_text, source_hash(recipe)
    assert [file for file in computing if is_same_source(original, hash_after_editing(file))] == []
    assert hash_after_editing("pictures.py", "card.py") == original


def test_a_function_that_was_imported_before_a_reload_is_refused(my_scores):
    module, write = my_scores
    recipe = replace(tiny.RECIPE, objectives=(Objective("error", "min", module.measure),))
    write("def measure(): return Findings({'a': 2})")
    importlib.reload(module)
    with pytest.raises(InputError, match="still has its earlier measure"):
        source_hash(recipe)


def test_a_script_that_is_edited_as_it_runs_keeps_the_identity_of_the_code_that_runs(tmp_path, monkeypatch):
    main, script = ModuleType("__main__"), tmp_path / "study.py"
    script.write_text("def build(): return 1")
    main.__file__ = str(script)
    monkeypatch.setitem(sys.modules, "__main__", main)
    exec(compile(script.read_text(), script, "exec"), vars(main))
    recorded = source_hash(replace(tiny.RECIPE, build=main.build))
    script.write_text("def build(): return 22")
    assert source_hash(replace(tiny.RECIPE, build=main.build)) == recorded
