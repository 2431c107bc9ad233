"""Where swept shards came from, for MLflow's record and for `--data DIGEST`.

An origin has the `location` that `--data` takes. That of a DVC output also has its `dvc_output`, the `dvc_md5` that
`dvc.lock` lists for it, and as `dvc_revision` the first commit with that line, if there is one yet.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import yaml

from medsweep.data.dvc_folders import OUTPUTS
from medsweep.git import git
from medsweep.storage.layout import storage_root
from medsweep_datasets.shards.manifest import MANIFEST_FILE

Origin = dict[str, str]

_ORIGINS = "origins"


def dvc_version(repository: str, name: str, revision: str | None) -> Origin:
    """Empty if `dvc.lock` does not describe that output."""
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError, StopIteration):
        lock = Path(repository, "dvc.lock")
        text = git(repository, "show", "--end-of-options", f"{revision}:./dvc.lock") if revision else lock.read_text()
        outputs = (out for stage in yaml.safe_load(text or "")["stages"].values() for out in stage.get("outs", []))
        md5 = next(out["md5"] for out in outputs if out["path"] == f"{OUTPUTS}/{name}")
        if revision or not _was_prepared_since(Path(repository), name, md5):
            commit = first_commit_with(repository, md5)
            return {"dvc_output": name, "dvc_md5": md5, **({"dvc_revision": commit} if commit else {})}
    return {}


def first_commit_with(repository: str, md5: str) -> str | None:
    commits = git(repository, "log", "--all", "--reverse", "--format=%H", f"-S{md5}", "--", "dvc.lock")
    return commits.split()[0] if commits else None


def save_origin(digest: str, origin: Origin) -> None:
    (storage_root() / _ORIGINS).write(f"{digest}.json", json.dumps(origin).encode())


def stored_origins(digest_start: str) -> list[Origin]:
    stored = storage_root() / _ORIGINS
    return [json.loads(stored.read(name)) for name in stored.names() if name.startswith(digest_start)]


def _was_prepared_since(repository: Path, name: str, md5: str) -> bool:
    """Whether the folder holds other shards than DVC's cache lists for it, as after `medsweep prepare` without DVC."""
    manifest = repository / OUTPUTS / name / MANIFEST_FILE
    listing = _dvc_cache(repository) / "files/md5" / md5[:2] / md5[2:]
    if not (manifest.is_file() and listing.is_file()):
        return False
    return hashlib.md5(manifest.read_bytes(), usedforsecurity=False).hexdigest() not in listing.read_text()


def _dvc_cache(repository: Path) -> Path:
    from dvc.config import Config, ConfigError

    with suppress(ConfigError):
        if moved := Config(str(repository / ".dvc"), validate=False)["cache"].get("dir"):
            return Path(moved)
    return repository / ".dvc/cache"
