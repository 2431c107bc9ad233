"""What `--data` names: `demo`, a DVC output, a folder or URI of shards, or their digest."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import medsweep_datasets
from medsweep import settings
from medsweep.console import counting, say
from medsweep.data.dvc_folders import OUTPUTS, close_dvc_folders
from medsweep.data.dvc_outputs import dvc_output, workspace_output
from medsweep.data.dvc_repository import has_history
from medsweep.data.origin import Origin, dvc_version, first_commit_with, stored_origins
from medsweep.data.remote import shards_in
from medsweep.errors import StorageError, StorageOutage
from medsweep.storage.home import private_cache, private_lock
from medsweep.storage.layout import open_folder, storage_root
from medsweep_datasets import InputError, Shards
from medsweep_datasets.readers import READERS
from medsweep_datasets.shards.manifest import MANIFEST_FILE

_NO_REPOSITORY = "There is no DVC repository with git history here. In a Ray job, set MEDSWEEP_DVC_REPO to yours."


_OUTPUT = re.compile(r"(\w[\w.-]*)(?:@(.+))?")


def open_data(requested: str, script_default: str, script_folder: Path) -> Shards:
    try:
        if requested == "demo":
            return _demo(script_default)
        if "://" in requested:
            return shards_in(open_folder(settings.folder_or_s3("--data", requested)))
        folder = Path(requested).expanduser().resolve()
        output = _OUTPUT.fullmatch(requested)
        if _is_digest(requested):
            return _with_digest(requested.lower(), script_default, script_folder)
        if output and not (folder / MANIFEST_FILE).exists():
            if shards := _from_dvc(output[1], output[2], script_folder):
                return shards
            if requested in READERS or not folder.exists():
                raise InputError(_no_such_output(output[1], output[2], script_folder))
    except StorageError as error:
        kind = StorageOutage if isinstance(error, StorageOutage) else InputError
        raise kind(f"--data {requested}: {error}\n`medsweep doctor` checks the way to S3.") from None
    if not folder.exists():
        raise InputError(f"--data {requested}: {folder} does not exist.")
    return Shards(folder)


def origin_of_data(requested: str, digest: str, script_folder: Path) -> Origin:
    """Of the shards that `open_data` gave for `requested`."""
    if _is_digest(requested):
        return next(iter(stored_origins(digest)), {})
    if requested == "demo" or "://" in requested:
        return {"location": requested}
    folder, output = Path(requested).expanduser().resolve(), _OUTPUT.fullmatch(requested)
    is_folder = not output or (folder / MANIFEST_FILE).exists()
    name, revision = (folder.name, None) if is_folder or not output else output.groups()
    repositories = [
        one for one in dvc_repositories(script_folder) if not is_folder or folder.parent == Path(one, OUTPUTS)
    ]
    version = next(filter(None, (dvc_version(repository, name, revision) for repository in repositories)), {})
    return {"location": str(folder) if is_folder else requested, **version}


def _is_digest(requested: str) -> bool:
    return bool(re.fullmatch("[0-9a-fA-F]{8,64}", requested)) and not Path(requested).exists()


def _with_digest(start: str, script_default: str, script_folder: Path) -> Shards:
    """Among the DVC outputs at hand, where a sweep last found these shards, and in DVC's history."""
    repositories = dvc_repositories(script_folder)
    places = [str(file.parent) for one in repositories for file in Path(one, OUTPUTS).glob(f"*/{MANIFEST_FILE}")]
    for origin in stored_origins(start):
        commits = (first_commit_with(one, origin["dvc_md5"]) for one in repositories if "dvc_md5" in origin)
        revisions = filter(None, (origin.get("dvc_revision"), *commits))
        places += [origin["location"], *(f"{origin['dvc_output']}@{revision}" for revision in revisions)]
    for place in places:
        with suppress(InputError):
            if (shards := open_data(place, script_default, script_folder)).manifest.digest.startswith(start):
                return shards
    raise InputError(
        f"--data {start}: no shards with that digest are in {OUTPUTS}/, in DVC's history, or where a sweep last found "
        "them. Prepare the same raw files with the same flags, and they get that digest again."
    )


def dvc_repositories(script_folder: Path, with_history: bool = False) -> list[str]:
    """The one around the script, which in a Ray job is the uploaded tree, and then MEDSWEEP_DVC_REPO."""
    nearest_first = (folder for start in (Path.cwd(), script_folder) for folder in (start, *start.parents))
    enclosing = next((folder for folder in nearest_first if (folder / ".dvc").is_dir()), None)
    found = [enclosing] if enclosing and (not with_history or has_history(enclosing)) else []
    return [str(repository) for repository in (*found, os.environ.get("MEDSWEEP_DVC_REPO")) if repository]


def _from_dvc(name: str, revision: str | None, script_folder: Path) -> Shards | None:
    repositories = dvc_repositories(script_folder, with_history=revision is not None)
    for repository in repositories:
        close_dvc_folders(Path(repository, OUTPUTS, name))
    for repository in [] if revision else repositories:
        if folder := workspace_output(repository, name):
            here = Shards(folder)
            # Other nodes may not see this folder, and then need its copy in the remote.
            tracked = dvc_output(repository, name, None) if settings.ray_address() else None
            return tracked or here
    refusals = []
    for repository in repositories:  # an uploaded tree has no cache, and MEDSWEEP_DVC_REPO may
        try:
            if shards := dvc_output(repository, name, revision):
                return shards
        except InputError as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[-1]
    return None


def _no_such_output(name: str, revision: str | None, script_folder: Path) -> str:
    preface = "" if dvc_repositories(script_folder, with_history=True) else f"{_NO_REPOSITORY}\n"
    if revision:
        return preface or f"There is no DVC output {OUTPUTS}/{name} at {revision}. That commit needs its dvc.lock."
    if name not in READERS or not READERS[name].is_published:
        return f"{preface}--data {name} is not a folder of shards or a prepared DVC output. Try --data demo."
    steps = f"Run `dvc repro {name}`."
    if how_to_get := READERS[name].how_to_get:
        steps = f"1. {how_to_get}\n2. Set {name}.raw in params.yaml to that folder, and run `dvc repro {name}`."
    return (
        f"{preface}The data set {name} has not been prepared.\n{steps}\n"
        "To try the sweep now on simulated data, use --data demo."
    )


def _preparation_hash() -> str:
    """Changes with the code that makes shards, so that an upgrade never reuses a stale demo."""
    files = sorted(Path(medsweep_datasets.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _demo(name: str) -> Shards:
    reader = READERS.get(name.partition("@")[0])
    if reader is None or not reader.demo_size:
        raise InputError(f"--data demo simulates the script's own data set, and {name} has no simulator.")
    out = private_cache() / f"demo-{_preparation_hash()}" / reader.name
    with private_lock(out.with_suffix(".lock")):
        if not (out / MANIFEST_FILE).exists():
            say(f"Simulating {reader.name} data")
            with counting() as progress:
                reader.prepare_demo(out, progress)
    shards = Shards(out)
    if not settings.ray_address():
        return shards
    shared = storage_root() / "demo" / shards.manifest.digest  # other nodes do not see this one's cache
    if not shared.exists(MANIFEST_FILE):
        for file in (*(shard.name for shard in shards.manifest.shards), MANIFEST_FILE):
            shared.write(file, (out / file).read_bytes())
    return shards_in(shared)
