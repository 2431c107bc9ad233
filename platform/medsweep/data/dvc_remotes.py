"""A DVC remote as a Folder that any node can read, with DVC's settings for it and that node's own keys."""

import functools
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from medsweep.data.dvc_repository import opened
from medsweep.redaction import redacted
from medsweep.storage.disk import DiskFolder
from medsweep.storage.folder import Folder
from medsweep.storage.s3 import S3Folder, s3_filesystem

Settings = tuple[tuple[str, Any], ...]

PUSH_ADVICE = "Run `dvc push` where the data was prepared, and commit dvc.lock."
PULL_ADVICE = "Run `dvc pull`, on a cluster in a folder that every node mounts."

_SECRETS = ("access_key_id", "secret_access_key", "session_token", "sse_customer_key")
# DVC puts these paths into the environment, where they would also choose the storage's keys.
_AWS_FILES = {"credentialpath": "credentials_file", "configpath": "config_file"}


@dataclass(frozen=True)
class DvcS3Folder(S3Folder):
    """Keys from DVC's config are never pickled. Another process looks in the config files that it sees itself."""

    remote: str = ""
    dvc_dir: str | None = None
    settings: Settings = ()
    secrets: Settings | None = field(default=None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "secrets": None}

    def _filesystem(self) -> Any:
        secrets = _own_secrets(self.remote, self.dvc_dir) if self.secrets is None else self.secrets
        return s3_filesystem(**_s3fs_options(self.settings + secrets))

    def _key_advice(self) -> str:
        return (
            f"Each machine needs keys for the DVC remote {self.remote}: in DVC's config, in the remote's profile if it "
            "has one, or else in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )


@dataclass(frozen=True)
class Remote:
    """`folder` is None for a kind of store that only DVC can read."""

    name: str
    url: str
    folder: Folder | None

    @property
    def advice(self) -> str:
        """For a file that cannot be had from it."""
        if self.folder:
            return PUSH_ADVICE
        return f"Sweeps read only S3 and folders, and the DVC remote {self.name} is {self.url}. {PULL_ADVICE}"

    def file(self, path: str) -> Folder:
        """At a path of DVC's file system for this remote, which has no scheme."""
        assert self.folder
        return replace(self.folder, location=f"{'s3://' * isinstance(self.folder, S3Folder)}{path}")


def remote_of(repo: Any, name: str) -> Remote:
    """From the config alone: it needs no plugin of DVC's, and contacts nothing."""
    from dvc.fs import get_cloud_fs

    url = repo.config["remote"].get(name.lower(), {}).get("url", "")
    while urlsplit(url).scheme == "remote":  # which extends another
        url = repo.config["remote"][urlsplit(url).netloc.lower()]["url"] + urlsplit(url).path
    if urlsplit(url).scheme not in ("", "s3"):
        return Remote(name, redacted(url), None)
    _, config, path = get_cloud_fs(repo.config, name=name)
    if not url.startswith("s3://"):
        return Remote(name, str(path), DiskFolder(str(path)))
    config["version_aware"] = config.get("version_aware", config.get("worktree", False))
    settings = tuple(item for item in config.items() if item[0] not in _SECRETS)
    return Remote(name, url, DvcS3Folder(url.rstrip("/"), 0, name, repo.local_dvc_dir, settings, _secrets_in(config)))


def remotes_in(repository: str) -> list[Remote]:
    """The default one, and those that outputs name."""
    with opened(repository) as repo:
        names = {repo.config["core"].get("remote"), *(out.remote for out in repo.index.outs)}
        return [remote_of(repo, name) for name in sorted(names - {None, "auto-generated-upstream"})]


def _secrets_in(config: dict[str, Any]) -> Settings:
    return tuple((name, config[name]) for name in _SECRETS if name in config)


@functools.cache
def _own_secrets(remote: str, dvc_dir: str | None) -> Settings:
    from dvc.config import Config
    from dvc.exceptions import DvcException
    from dvc.fs import get_fs_config

    with suppress(DvcException, OSError):  # this node's config lacks the remote, or is not ours to read
        return _secrets_in(get_fs_config(Config(dvc_dir, validate=False), name=remote))
    return ()


@functools.cache
def _s3fs_options(settings: Settings) -> dict[str, Any]:
    from aiobotocore.session import AioSession
    from dvc_s3 import S3FileSystem

    config = {"cache_regions": False, **dict(settings)}  # botocore follows a redirect by itself
    files = {variable: config.pop(name) for name, variable in _AWS_FILES.items() if name in config}
    options = S3FileSystem(**config).fs_args
    del options["skip_instance_cache"]
    if files:
        options["session"] = session = AioSession(profile=options.pop("profile", None))
        for variable, path in files.items():
            session.set_config_variable(variable, path)
    return options
