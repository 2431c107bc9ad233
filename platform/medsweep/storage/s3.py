"""S3, with the credentials and `AWS_ENDPOINT_URL` of the process that uses it. None of them travels with a folder."""

import base64
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from medsweep.storage.folder import Folder

_CLIENT = {"connect_timeout": 5, "read_timeout": 60, "retries": {"total_max_attempts": 1}}
_CHECKSUM_SETTINGS = ("request_checksum_calculation", "response_checksum_validation")
_DELETES_AT_ONCE = 10  # the size of botocore's pool of connections

_KEY_EXISTS = (409, 412)
_PASSING_STATUSES = (404, 408, 409, 429)  # and all from 500 up, but for 501
_PASSING_CODES = ("RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch", "Quota")
_KEY_CODES = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")


def s3_filesystem(config_kwargs: dict[str, Any] | None = None, **options: Any) -> Any:
    """The arguments are those of s3fs."""
    import s3fs

    # Many stores reject the CRC checksums that botocore sends by default since 1.36.
    checksums = {name: os.environ.get(f"AWS_{name.upper()}") or "when_required" for name in _CHECKSUM_SETTINGS}
    client = _CLIENT | checksums | (config_kwargs or {})
    # With its cache of listings, s3fs would hide what another process has written since.
    filesystem = s3fs.S3FileSystem(use_listings_cache=False, config_kwargs=client, **options)
    filesystem.retries = 2
    return filesystem


class S3Folder(Folder):
    """A prefix in a bucket. Its errors say whether the server refused, and why, or was out of reach."""

    def _filesystem(self) -> Any:
        return s3_filesystem()

    def _key_advice(self) -> str:
        return "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL unless the server is AWS."

    def _may_pass(self, error: Exception) -> bool:
        from botocore import exceptions

        status, code = _reply(error)
        if status:
            is_busy = status in _PASSING_STATUSES or (status >= 500 and status != 501)
            return is_busy or any(passing in code for passing in _PASSING_CODES)
        misconfigured = (
            exceptions.NoCredentialsError,
            exceptions.PartialCredentialsError,
            exceptions.ProfileNotFound,
            exceptions.ConfigParseError,
            exceptions.InvalidChecksumConfigError,
            exceptions.ParamValidationError,
        )
        is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        return not (isinstance(error, (PermissionError, ValueError, *misconfigured)) or is_untrusted)

    def _explain(self, error: Exception) -> str:
        from botocore.exceptions import NoCredentialsError

        status, code = _reply(error)
        if not status:
            return f"{super()._explain(error)}{f'. {self._key_advice()}' * isinstance(error, NoCredentialsError)}"
        reply: Any = error.__cause__
        words = " ".join(filter(None, (code.removeprefix(str(status)), reply.response["Error"].get("Message"))))
        text = f"the server answers {reply.operation_name} with {status} {words}".rstrip(". ")
        if code in _KEY_CODES or code in ("401", "403"):  # the reply to a HEAD has no code of its own
            return f"{text}. {self._key_advice()}"
        return f"{text}. The keys in use lack that right" if code == "AccessDenied" else text

    def _names(self, path: str) -> list[str]:
        try:
            return [key.rstrip("/").rpartition("/")[2] for key in self._filesystem().ls(path) if key != _key(path)]
        except FileNotFoundError as error:
            _require_bucket(error)
            return []

    def _sizes(self, path: str) -> dict[str, int]:
        found = self._filesystem().find(path, detail=True)
        return {
            key.removeprefix(f"{_key(path)}/"): file["size"] for key, file in found.items() if file["type"] == "file"
        }

    def _size(self, path: str) -> int:
        return self._filesystem().size(path)

    def _exists(self, path: str) -> bool:
        return self._filesystem().exists(path)

    def _read(self, path: str) -> bytes:
        return self._filesystem().cat_file(path)

    def _write(self, path: str, content: bytes, mode: str = "overwrite") -> None:
        try:
            self._filesystem().pipe_file(path, content, mode=mode, **_checksum(path, content))
        except FileNotFoundError as error:
            _require_bucket(error)
            raise

    def _create(self, path: str, content: bytes) -> bool:
        # Never `open(path, "xb")`: closed with nothing written, it empties the object that is there.
        try:
            self._write(path, content, mode="create")
        except OSError as error:
            if _reply(error)[0] not in _KEY_EXISTS:
                raise
            return self._read(path) == content  # our own write, if only its reply was lost
        return True

    def _delete(self, path: str) -> None:
        # Not DeleteObjects: stores disagree on its checksum, and s3fs ignores the refusals inside its 200 reply.
        with suppress(FileNotFoundError), ThreadPoolExecutor(_DELETES_AT_ONCE) as deleters:
            list(deleters.map(self._delete_object, self._filesystem().find(path)))

    def _delete_object(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._filesystem().rm_file(key)


def _key(path: str) -> str:
    return path.removeprefix("s3://")


def _checksum(path: str, content: bytes) -> dict[str, str]:
    """Content-MD5, without which a bucket with Object Lock takes no write. Only AWS's directory buckets lack it."""
    if _key(path).partition("/")[0].endswith("--x-s3"):
        return {}
    return {"ContentMD5": base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()}


def _reply(error: Exception) -> tuple[int, str]:
    """The HTTP status and S3's code behind an error of s3fs, or (0, "") if the server gave no reply."""
    response = getattr(error.__cause__, "response", None)
    if not isinstance(response, dict):
        return 0, ""
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), response["Error"].get("Code") or ""


def _require_bucket(error: FileNotFoundError) -> None:
    if _reply(error)[1] == "NoSuchBucket":
        raise ValueError("the bucket does not exist") from None
