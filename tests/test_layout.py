import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("folder", ["platform", "models", "datasets"])
def test_source_roots_are_not_packages(folder):
    # A package named `platform` would hide the standard library's, and break NumPy.
    assert not (ROOT / folder / "__init__.py").exists()


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("medsweep.cli.app", ["ray", "torch", "mlflow", "pandas", "numpy"]),
        ("benchmarks.dgpvae_step", ["ray", "mlflow", "pydantic", "nibabel", "pandas"]),
    ],
)
def test_imports_stay_light(module, unwanted):
    code = f"import sys, {module}; print(*(name for name in {unwanted} if name in sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split() == []
