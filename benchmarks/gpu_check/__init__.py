"""Checks, times and profiles each fast path on a GPU, from a checkout in which nothing has been installed."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "models"), str(ROOT / "datasets")]
