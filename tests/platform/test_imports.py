"""What each process must do without, since every one of these libraries takes seconds to import."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

JOBS = (f"medsweep.driver.stages.{stage}" for stage in ("evaluate", "export", "figures"))
WORKER = ", ".join(["medsweep.workers.ray.actor", *JOBS])


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        (WORKER, {"ray.tune", "pandas", "mlflow"}),
        ("medsweep.api.sweep, medsweep.search.gp", {"mlflow", "sklearn", "matplotlib"}),
    ],
    ids=["a worker", "the driver, until its workers are starting"],
)
def test_heavy_libraries_are_imported_late(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_an_autoencoder_steps_without_the_compiler(hirid_folder):
    trial = f"RECIPE.build(Config(batch_size=2), Shards(Path({str(hirid_folder)!r})), 0, torch.device('cpu'))"
    imports = "from pathlib import Path; from medsweep_datasets import Shards; from medsweep_models.dgpvae import *"
    code = f"import sys, torch; {imports}; {trial}.step(); print('torch._dynamo' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False"]
