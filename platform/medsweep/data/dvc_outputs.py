"""The driver asks DVC where an output's files are, and workers read them from there.

DVC's own file system cannot say: it opens the remote of every output, whether or not a file is needed from it.
"""

import hashlib
import json
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from medsweep import settings
from medsweep.data.dvc_folders import OUTPUTS
from medsweep.data.dvc_remotes import PULL_ADVICE, PUSH_ADVICE, remote_of
from medsweep.data.dvc_repository import cause_of, opened, project_around
from medsweep.data.remote import Places, RemoteShards
from medsweep.errors import StorageError
from medsweep.redaction import redacted
from medsweep_datasets import InputError
from medsweep_datasets.shards.manifest import MANIFEST_FILE

Files = dict[PurePosixPath, Places]  # by their paths in a DVC repository's file system
Entry = dict[str, Any]  # of DVC's listing: `md5`, and with cloud versioning `version_id` and `remote`


def workspace_output(repository: str, name: str) -> Path | None:
    folder = Path(repository, OUTPUTS, name)
    return folder.resolve() if (folder / MANIFEST_FILE).exists() else None


def dvc_output(repository: str, name: str, revision: str | None) -> RemoteShards | None:
    """None if the repository has no such output at that revision, or its workspace holds other shards than DVC's."""
    workspace = None if revision else workspace_output(repository, name)
    with opened(repository, revision) as repo:
        folder = PurePosixPath(repo.fs.abspath(repo.fs.join(repo.root_dir, OUTPUTS, name)))
        if revision and not repo.dvc_dir:
            return None
        try:
            files = {path.name: places for path, places in _files(repo, folder).items() if path.parent == folder}
        except InputError:
            if not workspace:
                raise
            return None
    if MANIFEST_FILE not in files or (workspace and not _is_cached(workspace / MANIFEST_FILE, files[MANIFEST_FILE])):
        return None
    if workspace:
        files = {file: replace(one, local=(str(workspace / file), *one.local)) for file, one in files.items()}
    return RemoteShards(files)


def _is_cached(file: Path, places: Places) -> bool:
    """A file's path in DVC's cache spells its hash."""
    md5 = hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest()
    return places.local[0].endswith(f"{md5[:2]}/{md5[2:]}")


def _files(repo: Any, wanted: PurePosixPath) -> Files:
    """Those at or below `wanted`, from an output above it or from several below."""
    files: Files = {}
    for out in repo.index.outs:
        path = PurePosixPath(out.fs_path)
        if out.use_cache and out.hash_info and (path.is_relative_to(wanted) or wanted.is_relative_to(path)):
            files |= _imported(out, wanted) if out.stage.is_repo_import else _pushed(out)
    return {path: places for path, places in files.items() if path.is_relative_to(wanted)}


def _pushed(out: Any) -> Files:
    path = PurePosixPath(out.fs_path)
    if not out.hash_info.isdir:
        return {path: _places(out, path, {**out.meta.to_dict(), "md5": out.hash_info.value})}
    listing = _places(out, path, {"md5": out.hash_info.value})
    try:
        entries = out.files or json.loads(listing.read())
    except FileNotFoundError:
        raise listing.missing(f"DVC's list of the files in {out.def_path} at") from None
    return {(file := path / entry["relpath"]): _places(out, file, entry) for entry in entries}


def _places(out: Any, path: PurePosixPath, entry: Entry) -> Places:
    repo, cached = out.repo, (out.cache.oid_to_path(entry["md5"]),)
    if out.stage.is_repo_import or (out.stage.is_import and out.stage.deps[0].fs.version_aware):
        return Places(cached, None, f"DVC keeps it only at the source of the import. {PULL_ADVICE}")
    if not (name := entry.get("remote") or out.remote or repo.config["core"].get("remote")):
        return Places(cached, None, f"DVC has no remote for it. Add one. {PUSH_ADVICE}")
    if name.lower() not in repo.config["remote"]:
        return Places(cached, None, f"Its remote is {name}, which DVC's config here lacks. Add it to .dvc/config.")
    remote = remote_of(repo, name)
    advice = remote.advice if out.can_push else f"Its output has `push: false`. Remove that. {remote.advice}"
    if not remote.folder:
        return Places(cached, None, advice)
    store = repo.cloud.get_remote(name)
    if not store.fs.version_aware:
        objects = store.odb if out.hash_name == "md5" else store.legacy_odb
        return Places(cached, remote.file(objects.oid_to_path(entry["md5"])), advice)
    if not (version := entry.get("version_id")):  # which only a push records
        return Places(cached, None, advice)
    in_remote = store.fs.join(store.path, *path.relative_to(repo.root_dir).parts)
    return Places(cached, remote.file(store.fs.version_path(in_remote, version)), advice)


def _imported(out: Any, wanted: PurePosixPath) -> Files:
    """`dvc push` leaves out what `dvc import` fetched. Its source repository is cloned only if it may be needed."""
    try:
        cached = _pushed(out)
    except InputError:
        cached = {}
    if cached and all(places.here for places in cached.values()) and not settings.ray_address():
        return cached
    path, source = PurePosixPath(out.fs_path), out.stage.deps[0]
    try:
        source_path = PurePosixPath(source.fs.repo.root_dir, source.def_path)
        part = source_path / wanted.relative_to(path) if wanted.is_relative_to(path) else source_path
        theirs = _files(project_around(source.fs.repo, str(part)), part)
    except (InputError, StorageError):
        if not cached:
            raise
        return cached
    except Exception as error:  # DVC and git each raise their own kinds
        fault = redacted(f"DVC cannot read {source}, which it was imported from: {cause_of(error)}")
        if not cached:
            raise InputError(f"{out.def_path} is not in DVC's cache. {fault}") from None
        return {file: replace(places, advice=fault) for file, places in cached.items()}
    files = {path / file.relative_to(source_path): places for file, places in theirs.items()}
    return files | {file: replace(files.get(file, one), local=one.local) for file, one in cached.items()}
