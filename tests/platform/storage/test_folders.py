"""What a folder must do, on a disk and in S3."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import boto3
import pytest

from medsweep.errors import StorageError
from medsweep.storage.layout import open_folder


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.slow)])
def folder(request, tmp_path):
    return open_folder(tmp_path / "folder" if request.param == "disk" else request.getfixturevalue("bucket"))


def test_files_are_listed_sized_and_deleted_by_folder(folder):
    assert (folder.names(), folder.exists("a")) == ([], False)
    for name in ("a/1", "a/deep/2", "ab/3"):
        folder.write(name, name.encode())
    assert (folder.names(), folder.names("a"), folder.sizes("a")) == (["a", "ab"], ["1", "deep"], {"1": 3, "deep/2": 8})
    folder.delete("a")
    folder.delete("never there")
    assert folder.sizes() == {"ab/3": 4}
    with pytest.raises(FileNotFoundError):
        folder.read("a/1")


def test_of_two_writers_at_once_one_wins_and_its_bytes_stay(folder):
    contents = [b"one", b"other"]
    with ThreadPoolExecutor(2) as writers:
        for race in "abcdef":
            won = list(writers.map(partial(folder.create, race), contents))
            assert sorted(won) == [False, True]
            assert folder.read(race) == contents[won.index(True)]


@pytest.mark.parametrize("content", [b"", b"second"])
def test_a_refused_write_leaves_the_file_as_it_was(folder, content):
    assert folder.create("file", b"first")
    assert not folder.create("file", content)
    assert folder.read("file") == b"first"


def test_a_write_whose_reply_was_lost_is_not_taken_for_anothers(folder):
    assert folder.create("file", b"ours")
    assert folder.create("file", b"ours")


def test_a_listing_does_not_hide_another_writers_later_files(bucket):
    folder = open_folder(bucket)
    folder.write("journal/0", b"first")
    assert folder.names("journal") == ["0"]
    name, prefix = bucket.removeprefix("s3://").split("/")
    boto3.client("s3").put_object(Bucket=name, Key=f"{prefix}/journal/1", Body=b"second")
    assert (folder.names("journal"), folder.exists("journal/1")) == (["0", "1"], True)
    assert folder.read("journal/1") == b"second"


def test_a_wrong_key_is_not_waited_out(bucket):
    code = f"from medsweep.storage.layout import open_folder; open_folder({bucket!r}).with_retries().write('file', b'')"
    wrong = os.environ | {"AWS_SECRET_ACCESS_KEY": "mistyped"}
    finished = subprocess.run([sys.executable, "-c", code], env=wrong, capture_output=True, text=True, timeout=120)
    assert f"StorageError: Cannot use {bucket}/file" in finished.stderr


def test_a_mistyped_bucket_is_not_taken_for_an_empty_one(bucket):
    assert open_folder(bucket).names() == []
    with pytest.raises(StorageError, match="bucket does not exist"):
        open_folder("s3://mistyped/prefix").names()
