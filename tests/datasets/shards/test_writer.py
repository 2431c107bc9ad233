import itertools
import json
import pickle
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.table.prepare import prepare
from medsweep_datasets.shards.destination import preparing
from medsweep_datasets.shards.manifest import SPLITS
from medsweep_datasets.shards.writer import writing_shards
from tests import own_table
from tests.mishaps import as_account, contents, hidden_names, killed_at, needs_root, open_to_all, small_disk


def write(out, value, train_shards=1, meanwhile=lambda: None):
    """The same three patients, whatever the value."""
    with writing_shards(out) as writer:
        for split in ["train"] * train_shards + ["validation", "test"]:
            writer.add(split, {"values": np.array([value])})
        meanwhile()
        ids = {split: [f"{split} patient"] for split in SPLITS}
        return writer.finish(name="made-up", kind="numbers", settings={}, scaling={}, counts={}, dropped={}, splits=ids)


def values(shards):
    return [int(shard["values"][0]) for split in SPLITS for shard in shards.read(split)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "shards"


@pytest.fixture
def prepare_rows(tmp_path, out):
    def run(rows, **options):
        rows = rows.drop(columns=[name for name in ("Patient", "Died") if name not in options.values()])
        rows.to_csv(tmp_path / "export.csv", index=False)
        return prepare(tmp_path / "export.csv", out, **own_table.LONG, **options)

    return run


def forget_fingerprints(out):
    """As the first release stored it."""
    stored = json.loads((out / "manifest.json").read_text())
    del stored["fingerprints"]
    (out / "manifest.json").write_text(json.dumps(stored))


ROWS = own_table.long_rows(stays=40)
IS_PH = ROWS["Item"] == "pH"


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    "other",
    [
        ROWS.assign(Result=ROWS["Result"] * np.random.default_rng(1).uniform(0.9, 1.1, len(ROWS))),
        ROWS[ROWS["Stay"] < "S15"],
    ],
    ids=["same ids and columns", "a part of it"],
)
def test_another_table_replaces_shards_only_with_overwrite(prepare_rows, out, other, is_old):
    prepare_rows(ROWS)
    if is_old:
        forget_fingerprints(out)
    before = contents(out)
    with pytest.raises(InputError, match=r"another data set \(table, 40 .*--overwrite"):
        prepare_rows(other)
    assert contents(out) == before
    with preparing(out, overwrite=True):
        assert prepare_rows(other).digest == Shards(out).manifest.digest


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (ROWS, {"step": "2h"}),
        (ROWS, {"label": "Died", "patient": "Patient"}),
        (ROWS, {"name": "renamed"}),
        (ROWS, {"ignore": ["pH"]}),
        (ROWS, {"ignore": ["pH"], "label": "Died", "step": "2h"}),
        (ROWS[ROWS["Stay"] != "S03"], {}),
        (ROWS.assign(Result=ROWS["Result"].mask(IS_PH, ROWS["Result"] * 10)), {}),
        (own_table.long_rows(stays=100), {}),
    ],
    ids=["step", "roles", "name", "ignore", "three flags", "a stay less", "a column's unit", "more stays"],
)
def test_the_same_data_needs_no_flag(prepare_rows, out, rows, options):
    earlier = prepare_rows(ROWS)
    assert prepare_rows(rows, **options).digest == Shards(out).manifest.digest != earlier.digest


def test_shards_without_fingerprints_are_known_by_their_content(prepare_rows, out):
    prepare_rows(ROWS)
    forget_fingerprints(out)
    assert prepare_rows(ROWS, ignore=["pH"]).digest == Shards(out).manifest.digest


def test_another_readers_shards_are_refused_before_any_file_is_read(prepare_rows, out):
    prepare_rows(ROWS)
    with pytest.raises(InputError, match="another data set"), preparing(out, source="hirid"):
        pytest.fail("the block ran")


def test_a_users_own_manifest_is_not_replaced(out):
    out.mkdir()
    (out / "manifest.json").write_text('{"mine": true}')
    with pytest.raises(InputError, match="--overwrite"):
        write(out, 1)


def test_shards_are_replaced_on_a_mount_point(tmp_path):
    with small_disk(tmp_path / "disk", 256) as out:
        (out / "lost+found").mkdir()
        write(out, 1, train_shards=2)
        write(out, 2)
        assert (values(Shards(out)), len(contents(out))) == ([2, 2, 2], 4)


def test_a_kill_at_any_point_leaves_the_old_set_or_the_new(out):
    seen = []
    for change in itertools.count():
        write(out, 1, train_shards=2)
        if killed_at(change, lambda: write(out, 2), out):
            break
        seen.append(values(Shards(out)))
        write(out, 3)
        assert (values(Shards(out)), len(contents(out)), hidden_names(out.parent)) == ([3, 3, 3], 4, {".gitignore"})
        shutil.rmtree(out)
    assert [found for found, _ in itertools.groupby(seen)] == [[1, 1, 1, 1], [2, 2, 2]]


def test_of_two_at_once_the_second_is_refused(out):
    def second():
        with ThreadPoolExecutor() as pool, pytest.raises(InputError, match="Another command is writing"):
            pool.submit(write, out, 2).result()

    write(out, 1, meanwhile=second)
    assert values(Shards(out)) == [1, 1, 1]


def test_a_file_saved_meanwhile_stays(out):
    write(out, 1)
    write(out, 2, meanwhile=lambda: (out / "notes.txt").write_text("mine"))
    write(out, 3)
    assert ((out / "notes.txt").read_text(), values(Shards(out))) == ("mine", [3, 3, 3])


def test_a_closed_folder_stays_closed():
    with open_to_all() as folder:
        (folder / "shards").mkdir(0o700)
        write(folder / "shards", 1)
        assert stat.S_IMODE((folder / "shards").stat().st_mode) == 0o700


def test_held_shards_are_not_replaced_even_with_overwrite(out):
    write(out, 1)
    shards = Shards(out)
    with shards.held(), Shards(out).held():
        with pytest.raises(InputError, match="A sweep is reading"), preparing(out, overwrite=True):
            pytest.fail("the block ran")
        assert values(pickle.loads(pickle.dumps(shards))) == [1, 1, 1]  # as Ray hands them to a worker
    write(out, 2)


def test_a_sweep_that_starts_during_prepare_keeps_its_shards(out):
    write(out, 1)
    with ExitStack() as sweep, pytest.raises(InputError, match="A sweep is reading"):
        write(out, 2, meanwhile=lambda: sweep.enter_context(Shards(out).held()))
    assert values(Shards(out)) == [1, 1, 1]


def test_replaced_shards_are_not_called_damaged(out):
    write(out, 1)
    shards = Shards(out)
    write(out, 2)
    with pytest.raises(InputError, match="were replaced"), shards.held():
        pass
    with pytest.raises(InputError, match="were replaced"):
        values(shards)


@needs_root
def test_holding_shards_needs_no_right_to_write():
    def read():
        with (shards := Shards(folder / "shards")).held():
            return values(shards)

    with open_to_all() as folder:
        write(folder / "shards", 1)
        read()  # imports whatever it needs while it still can
        for path in folder.rglob("*"):
            path.chmod(0o555)
        assert as_account(read) == [1, 1, 1]
