"""Where a DVC repository keeps shards, and who can read them."""

from contextlib import suppress
from pathlib import Path

from medsweep_datasets.outputs import make_private, private_folder

OUTPUTS = "data"


def close_dvc_folders(shards: Path) -> None:
    """If these shards are in a DVC repository, close its cache, and `data/` if they are there, to other accounts.

    DVC gives its copies of the shards the modes that the umask allows, so only a folder above them can close them.
    """
    shards = shards.absolute()
    repository = next((folder for folder in shards.parents if (folder / ".dvc").is_dir()), None)
    if repository:
        with suppress(OSError):  # it may be read-only, or have no outputs yet
            make_private(private_folder(repository / ".dvc/cache"))
            if shards.is_relative_to(repository / OUTPUTS):
                make_private(repository / OUTPUTS)
