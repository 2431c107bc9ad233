import shutil

from tests.test_layout import ROOT

TREE = "platform models datasets sweeps infra dvc.yaml params.yaml .dvcignore .gitignore .rayignore"


def copy_tree(clone):
    """What a clone holds, from the working tree."""
    for name in [*TREE.split(), ".dvc/config", ".dvc/.gitignore"]:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, clone / name)
    return clone
