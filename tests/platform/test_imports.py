"""What each process must do without, since every one of these libraries takes seconds to import."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

WORKER = "medsweep.workers.actor, medsweep.stages.evaluate, medsweep.stages.export, medsweep.stages.draw"


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [(WORKER, {"ray.tune", "pandas", "mlflow"}), ("medsweep.sweep, medsweep.stages.run", {"mlflow"})],
    ids=["a worker", "the driver, until its workers are starting"],
)
def test_heavy_libraries_are_imported_late(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
