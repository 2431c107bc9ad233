"""Keeps what a release stores, from made-up patients: python -m tests.formats.make REVISION tests/formats/version_N

Every stored file is written by the code of that git revision. A part that the folder already has is left as it is.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
from contextlib import suppress
from pathlib import Path
from shutil import copy, copytree, ignore_patterns
from tempfile import TemporaryDirectory
from unittest.mock import patch

import nibabel
import psutil

from medsweep.journal.status import read_state, sweep_names
from tests import own_scans, own_table
from tests.datasets.images.files import dsprites
from tests.records import Home, wait_for

HERE = Path(__file__).parent
COLUMNS = [f"--{option}={column}" for option, column in own_table.LONG.items()]
LEFT_OUT = ignore_patterns("*.copy.safetensors", "*.lock", ".gitignore", ".medsweep-*", "__pycache__")
CINE_FRAMES = 5


class Workspace:
    """A scratch folder in which a release's commands run. Their paths are relative, since a journal records them."""

    def __init__(self, path, release):
        self.path = path
        import_path = os.pathsep.join(filter(None, [str(release), os.environ.get("PYTHONPATH")]))
        self.home = Home(path / "home", {"PYTHONPATH": import_path})
        for script in ("small_sweep.py", "small_segmenter.py", "record.py"):
            copy(HERE / script, path)
        (path / "expected").mkdir()
        assert self.run("python", "-c", "import medsweep; print(medsweep.__file__)").startswith(str(release))

    def run(self, *command):
        return self.home.run(*command, cwd=self.path)

    def record(self, name, *arguments):
        (self.path / f"expected/{name}.json").write_text(self.run("python", "record.py", *arguments))

    def record_status(self, sweep):
        (self.path / "expected/status.json").write_text(json.dumps(self.home.status(sweep), indent=1))

    def keep(self, out, *folders):
        for folder in folders:
            copytree(self.path / folder, out / Path(folder).name, ignore=LEFT_OUT)


def finished_sweep(work, out):
    """Table and scan shards, and a DGP-VAE sweep with its model's predictions."""
    own_table.long_rows(stays=60, hours=12).to_csv(work.path / "stays.csv", index=False)
    own_table.long_rows(stays=2, hours=12).to_csv(work.path / "new.csv", index=False)
    own_scans.write(work.path / "scans", scans=3, labelled=3)
    roles = ["--label=Died", "--patient=Patient", *COLUMNS]
    work.run("medsweep", "prepare", "table", "stays.csv", "--out=shards/stays", "--name=made-up", *roles)
    work.run("medsweep", "prepare", "scans", "scans", "--out=shards/scans", "--name=made-up", "--field-mm=100")
    work.run("python", "small_sweep.py", "--data=shards/stays", "--preset=quick", "--name=kept", "--max-devices=1")
    work.run("medsweep", "predict", "models:/dgpvae-made-up/1", "new.csv", "--out=expected")
    work.record_status("kept")
    copy(work.path / "new.csv", work.path / "expected")
    work.keep(out, "shards", "expected", "home/storage")


def next_losses(work, out):
    """Of the finished sweep's checkpoints."""
    work.record(
        "next_losses", "losses", out / "shards/stays", out / "storage/sweeps/kept", out / "expected/status.json"
    )
    copy(work.path / "expected/next_losses.json", out / "expected")


def images(work, out):
    """Shards of a made-up file in dSprites' layout."""
    raw = dsprites(work.path, sizes=(2, 2, 2, 2, 3))
    work.run("medsweep", "prepare", "dsprites", raw.name, "--series=2", "--out=shards")
    work.record("arrays", "arrays", "shards")
    work.keep(out / "images", "shards", "expected")


def cardiac(work, out):
    """ACDC shards, and an SDTNet sweep with its checkpoint, its next losses, its model and that model's masks."""
    work.run("medsweep", "simulate", "acdc", "--patients=4", "--out=raw")
    for patient in (work.path / "raw/training").iterdir():
        shrink(patient)
    new = (work.path / "raw/training/patient004").rename(work.path / "patient004")
    for file in [*new.glob("*_gt.nii.gz"), *new.glob("*_4d.nii.gz")]:
        file.unlink()
    work.run("medsweep", "prepare", "acdc", "raw", "--out=shards")
    work.run("python", "small_segmenter.py", "--data=shards", "--preset=quick", "--name=segmenter", "--max-devices=1")
    work.run("medsweep", "predict", "models:/sdtnet-acdc-simulated/1", new.name, "--synthesise", "--out=expected")
    for file in (work.path / "expected").rglob("*_synthesis.*"):  # large, unlike the synthesised masks
        file.unlink()
    work.record_status("segmenter")
    work.record("arrays", "arrays", "shards")
    work.record("next_losses", "losses", "shards", "home/storage/sweeps/segmenter", "expected/status.json")
    work.keep(work.path / "kept", "shards", "expected", "home/storage", new.name)
    with tarfile.open(out / "cardiac.tar.xz", "x:xz", preset=9) as archive:
        for folder in sorted((work.path / "kept").iterdir()):
            archive.add(folder, folder.name, filter=without_owner)


def without_owner(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def shrink(patient):
    """Crops a phantom to its heart, and gives all phantoms one group, so that three of them fill the splits."""
    for file in patient.glob("*.nii.gz"):
        scan = nibabel.load(file)
        x, y = (slice(side // 2 - 36, side // 2 + 36) for side in scan.shape[:2])
        voxels = scan.dataobj[(x, y, slice(2), slice(CINE_FRAMES))[: scan.ndim]]
        cropped = nibabel.Nifti1Image(voxels, scan.affine, scan.header)
        cropped.header.set_zooms(scan.header.get_zooms())
        cropped.to_filename(file)
    info = re.sub("Group: .*", "Group: DCM", (patient / "Info.cfg").read_text())
    (patient / "Info.cfg").write_text(re.sub("NbFrame: .*", f"NbFrame: {CINE_FRAMES}", info))


def killed_sweep(work, out):
    """A DGP-VAE sweep whose driver and Ray were killed in the middle of its search."""

    def is_in_the_middle():
        trials = read_state("killed").trials.values() if sweep_names() else []
        states = [trial.state for trial in trials if trial.state != "running" or trial.checkpoint]
        return states.count("completed") >= 2 and {"pruned", "running"} <= set(states)

    copytree(out / "shards/stays", work.path / "shards/stays")
    command = ["python", "small_sweep.py", "--data=shards/stays", "--preset=quick", "--name=killed"]
    command += ["--trials=12", "--steps=540", "--pack=1", "--max-devices=1"]
    with patch.dict(os.environ, MEDSWEEP_HOME=str(work.home.path)):
        driver = psutil.Popen(command, cwd=work.path, env=work.home.environment)
        try:
            wait_for(lambda: driver.poll() is not None or is_in_the_middle())
        finally:
            for process in [driver, *driver.children(recursive=True)] if driver.poll() is None else []:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            driver.wait()
        assert is_in_the_middle(), "The sweep was not caught with completed, pruned and running trials."
    work.record_status("killed")
    work.keep(out / "killed", "expected", "home/storage")


PARTS = {
    "storage": finished_sweep,
    "expected/next_losses.json": next_losses,
    "images": images,
    "cardiac.tar.xz": cardiac,
    "killed": killed_sweep,
}


def install(revision, folder):
    """With its metadata, from which a sweep records the version. It uses this environment's libraries."""
    source = folder / "source.tar.gz"
    subprocess.run(
        ["git", "archive", "--prefix=source/", f"--output={source}", revision], cwd=HERE.parents[1], check=True
    )
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", f"--target={folder / 'release'}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return folder / "release"


def make(revision, out):
    with TemporaryDirectory() as folder:
        release = install(revision, Path(folder))
        for part, make_part in PARTS.items():
            if not (out / part).exists():
                print(f"Making {out / part}", flush=True)
                with TemporaryDirectory() as scratch:
                    make_part(Workspace(Path(scratch), release), out)


if __name__ == "__main__":
    make(sys.argv[1], Path(sys.argv[2]).resolve())
