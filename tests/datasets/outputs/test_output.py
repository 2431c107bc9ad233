import itertools
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from medsweep_datasets import InputError
from medsweep_datasets.outputs import writing, writing_folder
from tests.mishaps import as_account, contents, hidden_names, killed_at, needs_root, open_to_all

OLD = {"a.csv": b"old a", "gone.csv": b"old", "masks/b.nii": b"old b"}
NEW = {"a.csv": b"new a", "masks/b.nii": b"new b", "more/c.nii": b"new c"}
LAB = 4242  # a group's id


def write(out, files, job="this job", **options):
    with writing(out, job, **options) as output:
        for name, content in files.items():
            output.stage(name).write_bytes(content)
        output.remove_earlier()


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def out():
    with open_to_all() as folder:
        yield folder / "out"


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda out: (out.mkdir(), (out / "a.csv").write_text("mine")), "no record of writing it"),
        (lambda out: (out.mkdir(), (out / "a.csv").symlink_to("nowhere")), "no record of writing it"),
        (lambda out: write(out, OLD, "other job"), r"another job \(other job\)"),
        (lambda out: (write(out, OLD), (out / "a.csv").write_text("old A")), "changed since"),
    ],
)
def test_only_overwrite_replaces_someone_elses_file(out, make, reason):
    make(out)
    before = contents(out, hidden=True)
    with pytest.raises(InputError, match=f"a.csv exists.*{reason}.*--overwrite"):
        write(out, NEW)
    assert contents(out, hidden=True) == before
    write(out, NEW, overwrite=True)
    assert contents(out).items() >= NEW.items()


def test_a_file_saved_during_the_job_is_not_replaced(out):
    with pytest.raises(InputError, match="--overwrite"), writing(out, "job") as output:
        output.stage("a.csv").write_text("ours")
        (out / "a.csv").write_text("theirs")
    assert contents(out) == {"a.csv": b"theirs"}


def test_only_the_jobs_own_unedited_files_are_removed(out):
    write(out, {"theirs.csv": b"theirs"}, "other job")
    write(out, OLD | {"edited.csv": b"ours"})
    (out / "edited.csv").write_bytes(b"mine")
    write(out, NEW, overwrite=True)
    assert contents(out) == NEW | {"theirs.csv": b"theirs", "edited.csv": b"mine"}


def test_an_error_keeps_what_was_published_and_nothing_else(out):
    with pytest.raises(KeyError), writing(out / "deep", "job") as output:
        output.stage("a.csv").write_text("half")
        raise KeyError
    assert not out.exists()

    with pytest.raises(KeyError), writing(out, "job") as output:
        output.stage("a.csv").write_text("whole")
        output.publish()
        output.stage("b.csv").write_text("half")
        raise KeyError
    assert contents(out) == {"a.csv": b"whole"}


@pytest.mark.parametrize("name", ["../a.csv", "masks/../../a.csv", "/a.csv"])
def test_a_name_cannot_lead_out_of_the_folder(out, name):
    with pytest.raises(InputError, match="leads out of"):
        write(out, {name: b""})


def test_a_folder_in_a_files_place_stops_the_job_before_any_file_moves(out):
    write(out, OLD)
    (out / "more/c.nii").mkdir(parents=True)
    with pytest.raises(InputError, match="is a folder"):
        write(out, NEW, overwrite=True)
    assert contents(out) == OLD


def test_a_second_writer_is_refused_and_the_first_is_not_disturbed(out):
    with writing(out, "job") as output:
        output.stage("a.csv").write_text("first")
        with pytest.raises(InputError, match="Another command is writing"):
            write(out, NEW, "job")
    assert contents(out) == {"a.csv": b"first"}


def test_after_a_kill_at_any_point_the_next_run_finds_the_old_files_or_the_new(out):
    seen = []
    for change in itertools.count():
        write(out, OLD)
        if killed_at(change, lambda: write(out, NEW), out):
            break
        assert all(content in (OLD.get(name), NEW.get(name)) for name, content in contents(out).items())
        write(out, {})
        seen.append(contents(out))
        assert hidden_names(out) == {".gitignore", ".medsweep-written.json"}
        write(out, NEW)  # with no --overwrite, so the record is right too
        shutil.rmtree(out)
    assert [files for files, _ in itertools.groupby(seen)] == [OLD, NEW]


def test_finishing_a_killed_run_spares_a_file_saved_since(out):
    write(out, OLD)
    for change in itertools.count():
        killed_at(change, lambda: write(out, NEW), out)
        if (out / ".medsweep-partial/ready").exists():
            break
    (out / "a.csv").write_bytes(b"my own")
    write(out, {})
    assert contents(out) == NEW | {"a.csv": b"my own"}


def test_ctrl_c_during_the_move_leaves_all_the_new_files(out, monkeypatch):
    def move_one_and_stop(*paths):
        monkeypatch.undo()
        Path.replace(*paths)
        raise KeyboardInterrupt

    write(out, OLD)
    monkeypatch.setattr(Path, "replace", move_one_and_stop)
    with pytest.raises(KeyboardInterrupt):
        write(out, NEW)
    assert contents(out) == NEW


def test_what_killed_runs_of_the_first_release_left_is_removed(out):
    out.mkdir()
    Path(tempfile.mkdtemp(dir=out), "latents.csv").write_text("half")
    Path(tempfile.mkdtemp(dir=out.parent, prefix=".out-"), "shards").mkdir()
    (mine := Path(tempfile.mkdtemp(dir=out), "notes.txt")).write_text("mine")
    write(out, NEW)
    assert contents(out) == NEW | {str(mine.relative_to(out)): b"mine"}
    assert list(out.parent.iterdir()) == [out]


def test_a_job_with_a_folder_to_itself_replaces_only_its_own(out):
    for name in ("first", "second"):
        with writing_folder(out, "job") as folder:
            (folder / name).write_text(name)
    with pytest.raises(InputError, match="is not empty"), writing_folder(out, "other job"):
        pass
    assert contents(out) == {"second": b"second"}


@pytest.mark.parametrize(
    ("above", "folders", "files"),
    [(0o755, 0o700, 0o600), (0o1777, 0o700, 0o600), (0o2775, 0o2770, 0o660), (0o2750, 0o2750, 0o640)],
)
def test_modes_follow_the_folder_above(out, above, folders, files):
    out.parent.chmod(above)
    write(out, NEW)
    assert {mode(path) for path in (out, *out.rglob("*")) if path.is_dir()} == {folders}
    assert {mode(path) for path in out.rglob("*") if path.is_file()} == {files}
    assert mode(out.parent) == above


def test_a_folder_with_the_users_files_keeps_its_mode_and_its_place_in_git(out):
    out.mkdir()
    (out / "train.py").touch()
    write(out, NEW)
    assert (mode(out), mode(out / "a.csv"), (out / ".gitignore").exists()) == (0o755, 0o600, False)


@needs_root
def test_a_groups_members_share_a_folder_and_tidy_up_after_each_other(out):
    os.chown(out.parent, 0, LAB)
    out.parent.chmod(0o2775)
    as_account(lambda: killed_at(20, lambda: write(out, OLD), out), 5001, [LAB])
    assert (out / ".medsweep-partial").exists()
    as_account(lambda: write(out, OLD), 5002, [LAB])
    as_account(lambda: write(out, NEW), 5001, [LAB])
    assert (contents(out), hidden_names(out)) == (NEW, {".gitignore", ".medsweep-written.json"})
    assert as_account(lambda: os.access(out / "a.csv", os.R_OK), 5002, [LAB])
    assert not as_account(lambda: os.access(out / "a.csv", os.R_OK), 5003)


@needs_root
def test_a_folder_that_cannot_be_written_is_named(out):
    def refused():
        with pytest.raises(InputError, match=f"Cannot write to {out}: Permission denied"):
            write(out, NEW)

    as_account(refused)
    out.mkdir()
    as_account(refused)
