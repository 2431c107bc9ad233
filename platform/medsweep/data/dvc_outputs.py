"""The driver asks DVC where an output's files are. Workers never run DVC."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from medsweep.data.dvc_folders import OUTPUTS
from medsweep.data.remote import Places, RemoteShards
from medsweep_datasets import InputError
from medsweep_datasets.shards.manifest import MANIFEST_FILE

PUSH_ADVICE = "Run `dvc push` where the data was prepared, and commit dvc.lock."
_STAND_IN_REMOTE = "auto-generated-upstream"  # DVC's name for the local cache, in a repository with no remote


def workspace_output(repository: str, name: str) -> Path | None:
    folder = Path(repository, OUTPUTS, name)
    return folder.resolve() if (folder / MANIFEST_FILE).exists() else None


def dvc_output(repository: str, name: str, revision: str | None) -> RemoteShards | None:
    """None if the repository has no such output at that revision."""
    with _opened(repository, revision) as dvc:
        if not dvc.isdir(folder := f"/{OUTPUTS}/{name}"):
            return None
        files = {Path(file["name"]).name: file for file in dvc.ls(folder, detail=True, dvc_only=True)}
        remote, cache = _remote(dvc), dvc.repo.cache.local
        workspace = None if revision else workspace_output(repository, name)
        places = {
            file: Places(
                str(workspace / file) if workspace else cache.oid_to_path(info["md5"]),
                remote and remote.fs.unstrip_protocol(remote.oid_to_path(info["md5"])).removeprefix("file://"),
            )
            for file, info in files.items()
        }
    return RemoteShards(places, PUSH_ADVICE) if MANIFEST_FILE in places else None


def remote_url(repository: str) -> str | None:
    with _opened(repository, None) as dvc:
        name = dvc.repo.config["core"].get("remote")
        return None if name in (None, _STAND_IN_REMOTE) else dvc.repo.config["remote"][name]["url"]


def _remote(dvc: Any) -> Any:
    return dvc.repo.cloud.get_remote_odb() if dvc.repo.config["core"].get("remote") else None


@contextmanager
def _opened(repository: str, revision: str | None) -> Iterator[Any]:
    from dvc.api import DVCFileSystem

    is_uploaded = Path(repository, ".dvc").is_dir() and not Path(repository, ".git").exists()
    try:
        dvc = DVCFileSystem(repository, rev=revision, config={"core": {"no_scm": True}} if is_uploaded else None)
        yield dvc
        dvc.close()
    except Exception as error:  # DVC, git and the remote each raise their own kinds
        at = f" at {revision}" if revision else ""
        raise InputError(f"DVC cannot read {repository}{at}: {error}\n{PUSH_ADVICE}") from None
