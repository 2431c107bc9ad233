"""Stores that lack part of S3, policies that deny part of it, and outages: each is told as what it is."""

import base64
import errno
import hashlib
import os
import threading

import pytest
from pyarrow.fs import FSSpecHandler, PyFileSystem

from medsweep.errors import StorageError, StorageOutage
from medsweep.storage import folder as folders
from medsweep.storage.layout import open_folder
from medsweep.storage.probe import storage_probe
from medsweep.storage.s3 import s3_filesystem
from medsweep_datasets import InputError
from tests import servers, tiny
from tests.odd_store import OddStore, error

DENIED = error(403, "AccessDenied", "Access Denied")
UNKNOWN_HEADER = error(501, "NotImplemented", "A header you provided implies functionality that is not implemented")
DOWN = error(503, "ServiceUnavailable", "Service is unable to handle request.")


@pytest.fixture
def store(bucket, s3_server, monkeypatch, new_home):
    with OddStore(s3_server.environment["AWS_ENDPOINT_URL"]) as store:
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.endpoint)
        monkeypatch.setenv("MEDSWEEP_STORAGE", bucket)
        monkeypatch.setattr(folders, "_RETRY_SECONDS", 0)
        monkeypatch.setattr(folders, "OUTAGE_PATIENCE_SECONDS", 5)
        yield store


def refusal():
    with pytest.raises(InputError) as refused, storage_probe():
        pass
    return str(refused.value)


def is_bulk_delete(request):
    return request.command == "POST" and request.path.endswith("?delete")


def is_conditional(request):
    return "If-None-Match" in request.headers


def before_the_new_checksums(request):
    if any("checksum" in name.lower() or name.lower() == "x-amz-trailer" for name in request.headers):
        return error(400, "InvalidArgument", "Unsupported header 'x-amz-sdk-checksum-algorithm' received")
    return None


def wanting_md5(request):
    """Older stores do on DeleteObjects, and a bucket with Object Lock on each write."""
    md5 = base64.b64encode(hashlib.md5(request.body).digest()).decode()
    if (is_bulk_delete(request) or request.command == "PUT") and request.headers["Content-MD5"] != md5:
        return error(400, "MissingContentMD5", "Missing required header for this request: Content-Md5.")
    return None


def denying_deletion(request):
    if is_bulk_delete(request):
        return 200, b"<DeleteResult><Error><Key>file</Key><Code>AccessDenied</Code></Error></DeleteResult>"
    return DENIED if request.command == "DELETE" else None


@pytest.mark.parametrize("quirk", [before_the_new_checksums, wanting_md5])
def test_a_store_with_older_checksums_works(store, bucket, quirk):
    store.quirk, folder = quirk, open_folder(bucket)
    with storage_probe() as probe:
        assert probe.exists()
    assert (folder.create("a/1", b"first"), folder.create("a/1", b"second")) == (True, False)
    for number in range(2, 30):
        folder.write(f"a/deep/{number}", b"more")
    assert folder.read("a/1") == b"first"
    folder.delete("a")
    assert folder.sizes() == {}


def test_ray_trains_files_reach_a_store_with_older_checksums(store, bucket):
    store.quirk = before_the_new_checksums
    with PyFileSystem(FSSpecHandler(s3_filesystem())).open_output_stream(f"{bucket[5:]}/marker") as file:
        file.write(b"valid")
    assert open_folder(bucket).read("marker") == b"valid"


def test_a_denied_deletion_is_an_error_and_is_found_before_training(store, bucket):
    store.quirk, folder = denying_deletion, open_folder(bucket).with_retries()
    folder.write("file", b"kept")
    with pytest.raises(StorageError, match="DeleteObject with 403 AccessDenied"):
        folder.delete("file")
    assert "must be able to read, list and delete" in (text := refusal())
    assert "AWS_ACCESS_KEY_ID" not in text


@pytest.mark.parametrize("reply", [UNKNOWN_HEADER, error(400, "InvalidArgument", "If-None-Match is not supported")])
def test_a_store_that_refuses_create_only_writes_is_refused_for_that(store, bucket, reply, capsys):
    store.quirk, folder = lambda request: is_conditional(request) and reply, open_folder(bucket).with_retries()
    assert f"PutObject with {reply[0]}" in (text := refusal())
    assert "must honour If-None-Match" in text and "AWS_" not in text
    assert folder.sizes() == {}

    folder.write("file", b"first")
    with pytest.raises(StorageError):  # where False would say that another driver has taken over
        folder.create("file", b"second")
    assert "Waiting" not in capsys.readouterr().out


def ignoring_the_condition():
    return lambda request: is_conditional(request) and (200, b"")


def looking_before_it_writes():
    """Two requests at once both find no file."""
    both, taken = threading.Barrier(2), threading.Event()

    def quirk(request):
        if is_conditional(request) and taken.is_set():
            return error(412, "PreconditionFailed", "At least one of the pre-conditions you specified did not hold")
        if is_conditional(request):
            both.wait(20)
            taken.set()
            return 200, b""
        return (200, b"other") if taken.is_set() and "list-type" not in request.path else None

    return quirk


@pytest.mark.parametrize("quirk", [ignoring_the_condition, looking_before_it_writes])
def test_a_store_that_lets_two_writers_create_a_file_is_refused(store, quirk):
    store.quirk = quirk()
    assert "let two writers create the same file.\nThe storage must honour If-None-Match" in refusal()


def test_a_disk_without_hard_links_is_refused_for_that(new_home, monkeypatch):
    def link(*paths):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "link", link)
    assert "must have hard links" in refusal()
    assert not list(new_home.path.rglob(".*"))


def test_only_a_wrong_key_gets_advice_about_keys(store, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"not-{servers.PASSWORD}")
    assert "SignatureDoesNotMatch" in (text := refusal())
    assert "AWS_SECRET_ACCESS_KEY" in text and servers.PASSWORD not in text and "If-None-Match" not in text

    store.quirk = lambda request: error(404, "NoSuchBucket", "The specified bucket does not exist")
    assert "bucket does not exist" in (text := refusal()) and "AWS_" not in text


@pytest.mark.parametrize(
    "reply",
    [
        DOWN,
        error(409, "ConditionalRequestConflict", "A conflicting operation occurred."),
        error(429, "TooManyRequests", "Too many requests"),
        error(400, "RequestTimeout", "Your socket connection was not read from or written to in time."),
        (502, b"<html><body>Bad Gateway</body></html>"),
    ],
    ids=lambda reply: reply[0],
)
def test_what_may_pass_is_waited_out(store, bucket, reply, capsys):
    replies = [reply] * 3
    store.quirk = lambda request: is_conditional(request) and replies and replies.pop()
    assert open_folder(bucket).with_retries().create("file", b"ours")
    assert capsys.readouterr().out.count("Waiting for up to") == 1


def test_a_sweep_tells_an_outage_from_a_refusal(store, bucket, hirid_folder):
    """The first ends with status 1, which a job tries again, and the second with status 2."""
    store.quirk = lambda request: DOWN
    with pytest.raises(StorageOutage, match="503 ServiceUnavailable"):
        tiny.SWEEP.run(data=hirid_folder, in_process=True)
    store.quirk = lambda request: is_conditional(request) and UNKNOWN_HEADER
    with pytest.raises(InputError, match="must honour If-None-Match"):
        tiny.SWEEP.run(data=hirid_folder, in_process=True)
    assert open_folder(bucket).sizes() == {}
