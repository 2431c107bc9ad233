"""Opens a DVC repository as DVC would: in the workspace, at a revision, at a git URL or in a subfolder of git's."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from medsweep.errors import StorageError
from medsweep.git import git
from medsweep.redaction import redacted
from medsweep_datasets import InputError


def has_history(root: Path) -> bool:
    """A Ray job's uploaded tree has none. After `dvc init --subdir`, git's folder is further up."""
    return (root / ".git").exists() or bool(git(root, "ls-files", ".dvc"))


@contextmanager
def opened(repository: str, revision: str | None = None) -> Iterator[Any]:
    """DVC's `Repo`. Whatever DVC or git raises in the block becomes an InputError."""
    from dvc.repo import Repo

    root = Path(repository).absolute()
    try:
        with ExitStack() as on_exit:
            if (root / ".dvc").is_dir():
                config = None if has_history(root) else {"core": {"no_scm": True}}
                repo = on_exit.enter_context(Repo(str(root), config=config, uninitialized=True))
                yield _at_revision(repo, revision) if revision else repo
            else:
                yield _only_project(on_exit.enter_context(Repo.open(repository, rev=revision, uninitialized=True)))
    except (InputError, StorageError):
        raise
    except Exception as error:  # DVC and git each raise their own kinds
        at = f" at {revision}" if revision else ""
        raise InputError(redacted(f"DVC cannot read {repository}{at}: {cause_of(error)}")) from None


def project_around(repo: Any, path: str) -> Any:
    """The innermost DVC project of a git tree that holds `path`."""
    from dvc.repo import Repo

    while path != repo.root_dir and not repo.fs.isdir(f"{path}/.dvc"):
        path = posixpath.dirname(path)
    if path == repo.root_dir:
        return repo
    cache = {"cache": {"dir": repo.config["cache"]["dir"]}}
    return Repo(path, fs=repo.fs, scm=repo.scm, config=cache)


def cause_of(error: Exception) -> str:
    if number := getattr(error.__cause__, "line_number", None):  # the parser quotes the line, which may hold a key
        return f"line {number} of one of its config files cannot be parsed."
    return str(error) or repr(error)


def _at_revision(workspace: Any, revision: str) -> Any:
    """The outputs are that commit's. The cache, and each remote that still has its name, are where they are today."""
    from dvc.fs import GitFileSystem
    from dvc.repo import Repo

    tree = GitFileSystem(scm=workspace.scm, rev=revision)
    root = Path("/", Path(workspace.root_dir).resolve().relative_to(Path(workspace.scm.root_dir).resolve())).as_posix()
    cache = {"cache": {"dir": workspace.cache.local_cache_dir}}
    repo = Repo(root, fs=tree, scm=workspace.scm, config=cache, uninitialized=True)
    repo.config["remote"].update(workspace.config["remote"])
    repo.config["core"].setdefault("remote", workspace.config["core"].get("remote"))
    return repo


def _only_project(repo: Any) -> Any:
    """A git URL names no subfolder."""
    if repo.dvc_dir or repo.root_dir != "/":
        return repo
    projects = [path.removesuffix("/.dvc/config") for path in repo.fs.find("/") if path.endswith("/.dvc/config")]
    if len(projects) > 1:
        raise ValueError(f"it has the DVC projects {', '.join(sorted(projects))}. Name the folder of one in a clone.")
    return project_around(repo, projects[0]) if projects else repo
