"""What `--data` names: `demo`, a DVC output, or a folder or URI of shards."""

import os
import re
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from medsweep import settings
from medsweep.cli.readers import READERS
from medsweep.display.console import say
from medsweep.display.counter import counting
from medsweep_datasets import InputError, Shards
from medsweep_datasets.shards.manifest import MANIFEST_FILE

DVC_OUTPUTS = "data"
_NO_REPOSITORY = "This is not in a DVC repository. In an uploaded Ray job, set MEDSWEEP_DVC_REPO to yours."


def open_data(requested: str, script_default: str) -> Shards:
    if requested == "demo":
        return _demo(script_default)
    if "://" in requested:
        return Shards(requested)

    folder = Path(requested).expanduser().resolve()
    output = re.fullmatch(r"(\w[\w.-]*)(?:@(.+))?", requested)
    if output and not (folder / MANIFEST_FILE).exists():
        repository = os.environ.get("MEDSWEEP_DVC_REPO") or _enclosing_repository()
        if repository and (shards := _dvc_output(repository, *output.groups())):
            return shards
        if requested in READERS or not folder.exists():
            raise InputError(_no_such_output(*output.groups()) + ("" if repository else f"\n{_NO_REPOSITORY}"))
    if not folder.exists():
        raise InputError(f"--data {requested}: {folder} does not exist.")
    return Shards(folder)


def _dvc_output(repository: str, name: str, revision: str | None) -> Shards | None:
    in_workspace = Path(repository, DVC_OUTPUTS, name)
    if revision is None and (in_workspace / MANIFEST_FILE).exists():
        return Shards(in_workspace.resolve())

    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    try:
        filesystem = DVCFileSystem(repository, rev=revision)
        folder = f"/{DVC_OUTPUTS}/{name}"
        return Shards(folder, filesystem) if filesystem.isfile(f"{folder}/{MANIFEST_FILE}") else None
    except (DvcException, OSError) as error:
        raise InputError(
            f"DVC cannot read {name} from {repository}: {error}\n" + _no_such_output(name, revision)
        ) from None


def _enclosing_repository() -> str | None:
    script_folder = Path(sys.argv[0]).resolve().parent
    nearest_first = (folder for start in (Path.cwd(), script_folder) for folder in (start, *start.parents))
    return next((str(folder) for folder in nearest_first if (folder / ".dvc").is_dir()), None)


def _no_such_output(name: str, revision: str | None) -> str:
    if revision:
        return (
            f"There is no DVC output {DVC_OUTPUTS}/{name} at {revision}. That commit needs the dvc.lock that made it."
        )
    if name not in READERS:
        return f"--data {name} is not a folder of shards or a prepared DVC output. To try a sweep, use --data demo."
    return (
        f"The data set {name} has not been prepared.\n"
        f"1. {READERS[name].how_to_get}\n"
        f"2. Set {name}.raw in params.yaml to that folder, and run `dvc repro {name}`.\n"
        "To try the sweep now on simulated patients, use --data demo."
    )


def _demo(name: str) -> Shards:
    reader = READERS.get(name.partition("@")[0])
    if reader is None or not reader.demo_size:
        raise InputError(f"--data demo simulates the script's own data set, and {name} has no simulator.")
    out = settings.cache() / f"demo-{version('medsweep')}" / reader.name
    with FileLock(out.with_suffix(".lock")):
        if not out.exists():
            say(f"Simulating {reader.demo_size:,} patients")
            with tempfile.TemporaryDirectory() as raw, counting() as progress:
                reader.simulate(Path(raw), reader.demo_size, 0, progress)
                reader.prepare(Path(raw), out, progress)
    return Shards(out)
