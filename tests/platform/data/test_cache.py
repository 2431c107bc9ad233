import hashlib
import os
import subprocess
import sys

import pytest

from medsweep.data.cache import cached
from medsweep.data.remote import shards_in
from medsweep.storage.layout import open_folder
from medsweep_datasets import InputError
from tests.relay import Relay

READER = """
import sys
from medsweep.data.remote import shards_in
from medsweep.storage.layout import open_folder
print(sum(len(shard["values"]) for shard in shards_in(open_folder(sys.argv[1])).read("train")))
"""


@pytest.fixture
def remote(bucket, hirid_folder, home):
    for file in hirid_folder.iterdir():
        open_folder(bucket).write(file.name, file.read_bytes())
    return bucket


def test_eight_readers_fetch_a_shard_once_after_one_is_killed_in_mid_download(remote, s3_server, icu_data):
    with Relay(s3_server.environment["AWS_ENDPOINT_URL"], stall_first_download=True) as relay:

        def read():
            command = [sys.executable, "-c", READER, remote]
            return subprocess.Popen(command, env=os.environ | relay.environment, stdout=subprocess.PIPE)

        with read() as doomed:
            assert relay.has_stalled.wait(60)
            relay.fetched.clear()
            readers = [read() for _ in range(8)]
            doomed.kill()
        rows = {int(reader.communicate()[0]) for reader in readers}
    assert rows == {icu_data.manifest.counts["train"]["steps"]}
    shards = [shard.name for shard in icu_data.manifest.shards if shard.split == "train"]
    assert [key.rpartition("/")[2] for key in relay.fetched if key.endswith(".safetensors")] == shards


def test_a_damaged_remote_shard_is_refused_and_never_cached(remote, home):
    folder, name = open_folder(remote), "validation-00000.safetensors"
    folder.write(name, bytes(folder.size(name)))
    with pytest.raises(InputError, match="its hash differs"):
        list(shards_in(folder).read("validation"))
    assert not list(home.path.rglob("*.shard"))
    folder.delete(name)
    with pytest.raises(InputError, match=f"{name} is missing"):
        shards_in(folder).verify()


def test_the_least_recently_used_go_and_a_damaged_copy_is_fetched_again(home, monkeypatch):
    monkeypatch.setenv("MEDSWEEP_CACHE_GB", "0.0000025")  # two of these, and not three
    downloads = []

    def fetch(letter):
        content = letter.encode() * 1000
        assert cached(hashlib.sha256(content).hexdigest(), lambda: downloads.append(letter) or content) == content
        for file in home.path.rglob("*.shard"):  # a clock may be too coarse to order these
            os.utime(file, (0, file.stat().st_mtime - 1))

    for letter in "abacab":
        fetch(letter)
    assert downloads == [*"abcb"]
    files = list(home.path.rglob("*.shard"))
    assert len(files) == 2
    for file in files:
        file.write_bytes(b"cut")
    fetch("b")
    assert downloads == [*"abcbb"]
