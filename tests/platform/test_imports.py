"""What each process must do without, since every one of these libraries takes seconds to import."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

JOBS = (f"medsweep.driver.stages.{stage}" for stage in ("evaluate", "export", "figures"))
WORKER = ", ".join(["medsweep.workers.ray.actor", *JOBS])


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [(WORKER, {"ray.tune", "pandas", "mlflow"}), ("medsweep.api.sweep", {"mlflow"})],
    ids=["a worker", "the driver, until its workers are starting"],
)
def test_heavy_libraries_are_imported_late(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
