"""Every benchmark, at a size that measures nothing, so that none breaks unseen."""

import importlib
import json
import math
import os
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from unittest.mock import patch

import pytest

from medsweep_datasets.cardiac.prepare import prepare
from medsweep_datasets.cardiac.simulate import simulate
from tests import ward
from tests.benchmarks import forked
from tests.test_layout import ROOT

# The benchmarks start the first two, and test_gpu_machine.py rehearses the third.
RUN_BY_OTHERS = ("benchmarks.peers.", "benchmarks.scripts.", "benchmarks.gpu_check.")


@dataclass(frozen=True)
class Tiny:
    flags: str  # in which {name} is a fixture
    holds: Callable[[dict], bool]  # of its JSON
    starts_ray: bool = False
    forks: bool = True  # False keeps the benchmark's own way to start a command
    constants: dict = field(default_factory=dict)  # of its module, for a size that has no flag


def numbers(figures):
    if isinstance(figures, dict | list):
        return [
            number for part in (figures.values() if isinstance(figures, dict) else figures) for number in numbers(part)
        ]
    return [figures] if isinstance(figures, int | float) else []


def positive(figures, count):
    return len(numbers(figures)) == count and all(0 < number < math.inf for number in numbers(figures))


def shares(figures, count):
    return len(numbers(figures)) == count and all(0 <= number <= 1 for number in numbers(figures))


def each(rows, key):
    return [row[key] for row in (rows.values() if isinstance(rows, dict) else rows)]


def is_a_step_beside_its_floor(found):
    return positive([found["milliseconds"], found["speedups"], found["floor_milliseconds"]], 4)


TINY = {
    "channels": Tiny(
        "--cohorts mixed --stays 40 --seeds 2 --trials 1 --steps 2 --cores 1",
        lambda found: shares(each(found["studies"], "scores"), 2 * 4 * 2),
    ),
    "coverage": Tiny("--runs 1", lambda found: shares(found, 21 + 3 + 2 * 16 + 25 + 12)),
    "curves.__main__": Tiny(
        "{curves} --tasks 2 --seeds 1 --steps 300 --cores 1 --methods optuna gp+delayed+related",
        lambda found: len(found) == 4 and all(curve[-1] < curve[0] for curve in found.values()),
    ),
    "curves.resuming": Tiny("{curves} --trials 5 10", lambda found: positive(found, 3 * 2)),
    "dci_estimate": Tiny(
        "{stays} --models 2 --rows 40 --steps 1 --cores 1",
        lambda found: shares([each(found["results"], key) for key in ("exact", "same_rows", "as_at_a_rung")], 6),
    ),
    "dgpvae_step": Tiny(
        "--device cpu --pack 2 --steps 1 --rounds 1 --processes",
        is_a_step_beside_its_floor,
    ),
    "disentanglement": Tiny(
        "{stays} --rows 40 --steps 1 --seeds 2 --cores 1",
        lambda found: shares(each(each(found["results"], "metrics"), "disentanglement"), 8),
    ),
    "feeding": Tiny(
        "{stays} --devices 4 --recorded 2 2 --warm-up 4 --seconds 2",
        lambda found: found["simulated"] and shares(found["busy_shares"], 1) and found["step_seconds"] > 0,
        starts_ray=True,
    ),
    "few_hearts": Tiny(
        "{hearts} --device cpu --steps 2 --variants unet sdtnet",
        lambda found: shares([each(found, "dice"), each(found, "unlabelled_dice")], 4),
    ),
    "few_labels": Tiny(
        "{stays} --seeds 2 --steps 1 --few 100 --cores 1",
        lambda found: shares([each(seed, "trees_all") for seed in found["seeds"]], 4),
    ),
    "host_time": Tiny(
        "--device cpu --pack 2 --rounds 1",
        lambda found: positive([found["milliseconds"]["in all"], found["checkpoint_bytes"]], 2),
    ),
    "many_sweeps": Tiny("--sweeps 2 --trials 4 --rounds 1", lambda found: positive(found, 3)),
    "own_dataset": Tiny(
        "--device cpu --examples 20 --steps 1 --rounds 1",
        lambda found: positive(found, 2 + 1 + 1),
        forks=False,
    ),
    "own_model": Tiny(
        "--device cpu --pack 2 --steps 1 --rounds 1",
        is_a_step_beside_its_floor,
    ),
    "platform_cost": Tiny(
        "--trials 2 --rounds 1 --many 0 --trackers mlflow",
        lambda found: positive(found["times ours"]["Tuner with MLflow"], 2),
        starts_ray=True,
    ),
    "precision": Tiny(
        "{stays} --device cpu --steps 1 --seeds 2",
        lambda found: shares([found["float32"], found["bfloat16"]], 4),
    ),
    "predict": Tiny("--rows 2000 --rounds 1", lambda found: positive(found, 2 * 4)),
    "prepare_hirid": Tiny("--stays 20 --stage raw", lambda found: positive(found["20"], 2)),
    "prepare_tables": Tiny(
        "--rows 20000 --stay-rows 100 --limits 'a label of Infinity'", lambda found: positive(found, 3 * 2)
    ),
    "report": Tiny("--trials 4", lambda found: found["bytes"] > 10_000 and found["seconds"] > 0),
    "sdtnet_dice": Tiny(
        "{acdc_folder} --device cpu --width 2 --cycles 1 --cycle-steps 1",
        lambda found: shares(each(found["cycles"], "dice"), 1),
    ),
    "sdtnet_step": Tiny(
        "--device cpu --width 2 --transformer-width 2 --size 32 --batch-size 2 --steps 1 --rounds 1",
        is_a_step_beside_its_floor,
    ),
    "search": Tiny(
        "{stays} --steps 2 --pack 1 --marks 4 --seeds 2 --methods gp+delayed --cores 1",
        lambda found: shares(each(found["results"], "scores"), 2),
    ),
    "start_up": Tiny(
        "{stays} --rounds 1 --backends 'in process'",
        lambda found: positive(found["times the imports"], 1) and positive(found["seconds"], 4),
        forks=False,
    ),
    "time_to_score": Tiny(
        "{stays} --trials 1 --our-trials 2 --steps 2 --seeds 0",
        lambda found: all(shares(found[sweep]["finals"], 2) for sweep in ("cold", "second")),
        starts_ray=True,
    ),
    "whole_sweep": Tiny(
        "{stays} --trials 1 --steps 2 --seeds 0",
        lambda found: positive([[run["seconds"], run["steps"]] for (run,) in found.values()], 2 * 4),
        starts_ray=True,
    ),
    "worker_time": Tiny(
        "{stays}",
        lambda found: found["quick"]["train"] > 0 and shares(found, 4),
        starts_ray=True,
        constants={"_SEARCHES": dict.fromkeys(["cpu", "cuda"], (("quick", 1),))},
    ),
}


@pytest.fixture
def curves(real_data):
    return real_data("learning_curves")


@pytest.fixture
def hearts(tmp_path):
    """Enough of one group that a training patient goes without labels."""
    simulate(raw := tmp_path / "raw", patients=5)
    for info in raw.rglob("Info.cfg"):
        info.write_text(re.sub("Group: .*", "Group: DCM", info.read_text()))
    prepare(raw, tmp_path / "shards")
    return tmp_path / "shards"


@pytest.fixture(scope="module")
def stays(tmp_path_factory):
    """Short ones of four variables, with enough of each outcome to fit heads."""
    folder = tmp_path_factory.mktemp("ward")
    ward.shards(folder, ward.rows(200), {f"S{stay}": stay % 2 == 0 for stay in range(200)})
    return folder / "shards"


def test_every_benchmark_has_a_tiny_size():
    commands = (file for file in (ROOT / "benchmarks").rglob("*.py") if '"__main__"' in file.read_text("utf-8"))
    modules = {".".join(file.relative_to(ROOT).with_suffix("").parts) for file in commands}
    assert {name for name in modules if not name.startswith(RUN_BY_OTHERS)} == {f"benchmarks.{name}" for name in TINY}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.ray if tiny.starts_ray else pytest.mark.slow) for name, tiny in TINY.items()],
)
def test_it_runs_and_writes_its_figures(name, request, monkeypatch, tmp_path):
    tiny, benchmark, out = TINY[name], importlib.import_module(f"benchmarks.{name}"), tmp_path / "figures.json"
    flags = re.sub(r"{(\w+)}", lambda found: shlex.quote(str(request.getfixturevalue(found[1]))), tiny.flags)
    monkeypatch.setattr(sys, "argv", [name, f"--json={out}", *shlex.split(flags)])
    monkeypatch.chdir(ROOT)
    for constant, value in tiny.constants.items():
        monkeypatch.setattr(benchmark, constant, value)
    if tiny.forks and hasattr(benchmark, "run_module"):
        monkeypatch.setattr(benchmark, "run_module", forked.run_module)
    with patch.dict(os.environ):
        benchmark.main()
    assert tiny.holds(figures := json.loads(out.read_bytes())), figures
