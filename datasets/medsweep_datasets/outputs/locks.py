"""Locks on files, which the system frees if their holder is killed."""

import errno
import fcntl
import os
from pathlib import Path
from typing import IO

# A file system may be mounted without locks, and NFS gives no exclusive one on a file that is open for reading.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EBADF)


def try_lock(file: IO[bytes], shared: bool = False) -> bool:
    """Lock an open file until it is closed. False if another holds it, or has since replaced or deleted it."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(file.fileno()), Path(file.name).stat())
    except (BlockingIOError, FileNotFoundError):
        return False
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return True
        raise
