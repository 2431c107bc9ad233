"""Files and folders that are their owner's alone, or their group's where the folder above them says so."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def private_folder(folder: Path) -> Path:
    """Make the folder and its missing parents, closed to other accounts. One that exists is left as it is."""
    if not folder.is_dir():
        mode = _folder_mode(private_folder(folder.parent))
        try:
            folder.mkdir(mode)
        except FileExistsError:
            if not folder.is_dir():
                raise
        else:
            _undo_umask(folder, mode)
    return folder


def private_file(path: Path) -> Path:
    """Make an empty file, closed to other accounts, for another library to fill. One that exists is left as it is."""
    mode = file_mode(private_folder(path.parent))
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
        _undo_umask(path, mode)
    return path


def make_private(path: Path) -> None:
    """Close an existing file or folder to other accounts. It never gains a permission, and another's is left alone."""
    found = path.stat()
    is_shared = _group_bits(path.parent) or (stat.S_ISDIR(found.st_mode) and _group_bits(path))
    closed = stat.S_IRWXO if is_shared else stat.S_IRWXO | stat.S_IRWXG
    is_public = found.st_mode & stat.S_ISVTX  # as /tmp is
    if found.st_uid == os.geteuid() and found.st_mode & closed and not is_public:
        set_mode(path, stat.S_IMODE(found.st_mode) & ~closed)


def file_mode(folder: Path) -> int:
    """The mode of a private file in this folder."""
    return 0o600 | _group_bits(folder) & 0o060


def set_mode(path: Path, mode: int) -> None:
    with suppress(PermissionError):  # FAT and SMB take every mode from the mount's options
        path.chmod(mode)


def _folder_mode(parent: Path) -> int:
    return 0o700 | _group_bits(parent) | parent.stat().st_mode & stat.S_ISGID


def _undo_umask(path: Path, mode: int) -> None:
    if stat.S_IMODE(path.stat().st_mode) != mode:
        set_mode(path, mode)


def _group_bits(folder: Path) -> int:
    """What the folder lets its group do, if it is set up to share what is made in it. Otherwise nothing."""
    found = folder.stat()
    is_for_our_group = found.st_gid == os.getegid() and found.st_mode & 0o022 == stat.S_IWGRP
    if found.st_mode & stat.S_ISGID or is_for_our_group or _has_default_acl(folder):
        return found.st_mode & stat.S_IRWXG
    return 0


def _has_default_acl(folder: Path) -> bool:
    try:
        return "system.posix_acl_default" in os.listxattr(folder)
    except (AttributeError, OSError):  # macOS has no such call, and some file systems no attributes
        return False
