"""Keeps what today's code stores, from made-up patients: python -m tests.formats.make tests/formats/version_N"""

import json
import sys
import tempfile
from pathlib import Path
from shutil import copy, copytree, ignore_patterns

from tests import own_scans, own_table
from tests.records import Home

COLUMNS = [f"--{option}={column}" for option, column in own_table.LONG.items()]
SWEEP = ["--data=shards/stays", "--preset=quick", "--name=kept"]


def make(out):
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        home = Home(work / "home")
        own_table.long_rows(stays=60, hours=12).to_csv(work / "stays.csv", index=False)
        own_table.long_rows(stays=2, hours=12).to_csv(work / "new.csv", index=False)
        own_scans.write(work / "scans", scans=3, labelled=3)
        copy(Path(__file__).with_name("small_sweep.py"), work)
        for command in (
            [
                "medsweep",
                "prepare",
                "table",
                "stays.csv",
                "--out=shards/stays",
                "--name=made-up",
                "--label=Died",
                "--patient=Patient",
                *COLUMNS,
            ],
            ["medsweep", "prepare", "scans", "scans", "--out=shards/scans", "--name=made-up", "--field-mm=100"],
            ["python", "small_sweep.py", *SWEEP],
            ["medsweep", "predict", "models:/dgpvae-made-up/1", "new.csv", "--out=expected"],
        ):
            home.run(*command, cwd=work)
        (work / "expected/status.json").write_text(json.dumps(home.status("kept"), indent=1))
        copy(work / "new.csv", work / "expected")
        for folder in (work / "shards", home.path / "storage", work / "expected"):
            copytree(folder, out / folder.name, ignore=ignore_patterns("*.copy.safetensors", "*.lock", ".gitignore"))


if __name__ == "__main__":
    make(Path(sys.argv[1]))
