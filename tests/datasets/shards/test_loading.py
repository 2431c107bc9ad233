import json
import shutil

import pytest

from medsweep_datasets import InputError, Shards


@pytest.fixture
def folder(hirid_folder, tmp_path):
    return shutil.copytree(hirid_folder, tmp_path / "shards")


@pytest.mark.parametrize(
    ("shard", "spoil", "message"),
    [
        ("test-00000.safetensors", lambda content: content[:-9], "is truncated"),
        ("train-00000.safetensors", lambda content: content[:-9] + b"123456789", "its hash differs"),
    ],
)
def test_a_damaged_shard_is_named(folder, shard, spoil, message):
    (folder / shard).write_bytes(spoil((folder / shard).read_bytes()))
    with pytest.raises(InputError, match=f"{shard} .*{message}"):
        Shards(folder).verify()


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 99}, "Upgrade medsweep"), ({"name": "other"}, "was changed")]
)
def test_a_later_or_edited_manifest_is_refused(folder, change, message):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Shards(folder)


def test_a_cached_result_belongs_to_one_functions_code_and_the_values_that_it_captured(hirid_folder):
    data, calls = Shards(hirid_folder), []
    assert (data.cached(lambda data: "first"), data.cached(lambda data: "second")) == ("first", "second")

    def counting(word):
        return data.cached(lambda data: calls.append(word) or word)

    assert [counting(word) for word in ("a", "b", "a")] == ["a", "b", "a"]
    assert calls == ["a", "b"]
