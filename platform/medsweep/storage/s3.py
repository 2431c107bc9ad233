"""S3, with the credentials and `AWS_ENDPOINT_URL` of the process that uses it. None of them travels with a folder."""

import errno
from contextlib import suppress
from typing import Any

from medsweep.storage.folder import Folder

_CLIENT = {"connect_timeout": 5, "read_timeout": 60, "retries": {"total_max_attempts": 1}}


def s3_filesystem() -> Any:
    import s3fs

    # With its cache of listings, s3fs would hide what another process has written since.
    filesystem = s3fs.S3FileSystem(use_listings_cache=False, config_kwargs=_CLIENT)
    filesystem.retries = 2
    return filesystem


class S3Folder(Folder):
    def _may_pass(self, error: Exception) -> bool:
        from botocore.exceptions import NoCredentialsError, ParamValidationError

        return not isinstance(error, PermissionError | NoCredentialsError | ParamValidationError | ValueError)

    def _names(self, path: str) -> list[str]:
        try:
            return [key.rstrip("/").rpartition("/")[2] for key in s3_filesystem().ls(path) if key != _key(path)]
        except FileNotFoundError as error:
            if "NoSuchBucket" in str(error.__cause__):
                raise ValueError("the bucket does not exist") from None
            return []

    def _sizes(self, path: str) -> dict[str, int]:
        found = s3_filesystem().find(path, detail=True)
        return {
            key.removeprefix(f"{_key(path)}/"): file["size"] for key, file in found.items() if file["type"] == "file"
        }

    def _size(self, path: str) -> int:
        return s3_filesystem().size(path)

    def _exists(self, path: str) -> bool:
        return s3_filesystem().exists(path)

    def _read(self, path: str) -> bytes:
        return s3_filesystem().cat_file(path)

    def _write(self, path: str, content: bytes) -> None:
        s3_filesystem().pipe_file(path, content)

    def _create(self, path: str, content: bytes) -> bool:
        # Never `open(path, "xb")`: closed with nothing written, it empties the object that is there.
        try:
            s3_filesystem().pipe_file(path, content, mode="create")
        except OSError as error:
            if not isinstance(error, FileExistsError) and error.errno != errno.EINVAL:  # servers refuse both ways
                raise
            return self._read(path) == content  # our own write, if only its reply was lost
        return True

    def _delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if keys := s3_filesystem().find(path):
                s3_filesystem().rm(keys)


def _key(path: str) -> str:
    return path.removeprefix("s3://")
