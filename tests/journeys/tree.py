import shutil
from functools import partial

from tests.test_layout import ROOT

TREE = "platform models datasets sweeps infra dvc.yaml params.yaml .dvcignore .gitignore .rayignore .dockerignore"
TREE += " pyproject.toml README.md LICENSE"


def copy_tree(clone):
    """What a clone holds, from the working tree."""
    for name in [*TREE.split(), ".dvc/config", ".dvc/.gitignore"]:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        copy = partial(shutil.copytree, symlinks=True) if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, clone / name)
    return clone
