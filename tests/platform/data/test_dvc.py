"""`--data NAME` finds shards where DVC itself would, in real repositories and a real S3 server."""

import os
import pickle
import shutil
import subprocess
import uuid
from pathlib import Path

import boto3
import pytest
import s3fs
import yaml
from dvc.repo import Repo

from medsweep.cli.doctor.checks import _dvc_remote
from medsweep.data import dvc_remotes
from medsweep.data.resolve import open_data, origin_of_data
from medsweep.errors import StorageOutage
from medsweep.storage.layout import open_folder
from medsweep.workers.ray.nodes import require_access
from medsweep_datasets import InputError, Shards
from tests import servers
from tests.odd_store import OddStore, error

pytestmark = pytest.mark.slow
NOWHERE = "gs://never-contacted/dvc"  # DVC's plugin for it is not installed, so opening it raises


class Project:
    """A git repository with DVC in `subdir`, and shards in data/stays that are not yet tracked."""

    def __init__(self, top, shards=None, subdir=""):
        self.top, self.root = top, top / subdir
        self.root.mkdir(parents=True)
        subprocess.run(["git", "init", "-q", top], check=True)
        Repo.init(str(self.root), subdir=bool(subdir)).close()
        if shards:
            shutil.copytree(shards, self.root / "data/stays")
        os.chdir(self.root)

    def dvc(self, command, *arguments, **options):
        with Repo(str(self.root)) as repo:
            return getattr(repo, command)(*arguments, **options)

    def configure(self, section, level="repo", **values):
        with Repo(str(self.root)) as repo, repo.config.edit(level) as config:
            config[section].update(values)

    def add_remote(self, name, url, **settings):
        self.configure("remote", **{name: {"url": str(url), **settings}})
        self.configure("core", remote=name)

    def set_output(self, **values):
        stage = yaml.safe_load((file := self.root / "data/stays.dvc").read_text())
        stage["outs"][0].update(values)
        file.write_text(yaml.safe_dump(stage))

    def commit(self, tag):
        for words in (["add", "-A"], ["commit", "-qm", tag], ["tag", tag]):
            subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@localhost", *words], check=True)

    def publish(self, tag="first"):
        self.dvc("add", "data/stays")
        self.dvc("push")
        self.commit(tag)

    def remove(self, *folders):
        for folder in folders or ("data/stays", ".dvc/cache"):
            shutil.rmtree(self.root / folder)

    def open(self, name="stays"):
        return open_data(name, "hirid", self.root)


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch, new_home):
    monkeypatch.chdir(tmp_path)
    for name in ("DVC_SITE_CACHE_DIR", "DVC_GLOBAL_CONFIG_DIR", "DVC_SYSTEM_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    yield
    as_a_new_process()


@pytest.fixture
def project(tmp_path, hirid_folder):
    return Project(tmp_path / "study", hirid_folder)


@pytest.fixture
def elsewhere(s3_server, bucket, monkeypatch):
    """The environment names a store that denies everything, and other keys. Gives the true store's address."""
    with OddStore(endpoint := s3_server.environment["AWS_ENDPOINT_URL"]) as store:
        store.quirk = lambda request: error(403, "AccessDenied", "The wrong store")
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.endpoint)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-storages-own")
        yield endpoint


def as_a_new_process():
    dvc_remotes._own_secrets.cache_clear()
    dvc_remotes._s3fs_options.cache_clear()
    s3fs.S3FileSystem.clear_instance_cache()


def on_a_worker(shards):
    sent = pickle.dumps(shards)
    assert servers.PASSWORD.encode() not in sent
    as_a_new_process()
    return pickle.loads(sent)


def assert_readable(shards, folder):
    shards.verify()
    worker = on_a_worker(shards)
    assert worker.is_reachable() and worker.manifest.digest == Shards(folder).manifest.digest
    assert len(list(worker.read("train"))) == len(list(Shards(folder).read("train"))) > 0


@pytest.mark.parametrize("keys_in", ["profile", "credentialpath", "config.local"])
def test_a_remotes_own_address_and_keys_are_used(project, elsewhere, bucket, hirid_folder, tmp_path, keys_in):
    keys = {"access_key_id": "tester", "secret_access_key": servers.PASSWORD}
    project.add_remote("lab", bucket, endpointurl=elsewhere)
    project.configure("remote", "local", lab=keys)
    project.publish()
    project.remove()
    if keys_in != "config.local":
        project.remove(".dvc/tmp")
        (project.root / ".dvc/config.local").unlink()
        file = tmp_path / ("AWS_SHARED_CREDENTIALS_FILE" if keys_in == "profile" else "other")
        file.write_text("[lab]\n" + "".join(f"aws_{name} = {value}\n" for name, value in keys.items()))
        path = {"credentialpath": str(file)} if keys_in == "credentialpath" else {}
        project.add_remote("lab", bucket, endpointurl=elsewhere, profile="lab", **path)

    assert_readable(project.open(), hirid_folder)
    (remote,) = on_a_worker(dvc_remotes.remotes_in(str(project.root)))
    assert _dvc_remote(remote) == f"{bucket} can be read"
    assert servers.PASSWORD not in repr(dvc_remotes.remotes_in(str(project.root)))


def test_a_remote_that_refuses_or_is_down_gets_no_advice_to_push(project, bucket, s3_server):
    with OddStore(s3_server.environment["AWS_ENDPOINT_URL"]) as store:
        project.add_remote("lab", bucket, endpointurl=store.endpoint)
        project.dvc("add", "data/stays")
        project.remove()
        with pytest.raises(InputError, match=r"is missing. Run `dvc push`"):
            project.open()
        store.quirk = lambda request: error(403, "InvalidAccessKeyId", "No such key")
        with pytest.raises(InputError, match=r"403.*keys for the DVC remote lab") as refused:
            project.open()
        store.quirk = lambda request: error(503, "ServiceUnavailable", "Try later")
        with pytest.raises(StorageOutage, match="503") as down:
            project.open()
        project.add_remote("lab", bucket, endpointurl=store.endpoint, profile="absent")
        with pytest.raises(InputError, match=r"profile \(absent\) could not be found") as unknown:
            project.open()
    assert not any("dvc push" in str(caught.value) for caught in (refused, down, unknown))


def test_a_remotes_own_certificate_is_trusted(project, bucket, s3_server, hirid_folder, tmp_path):
    project.add_remote("lab", bucket)
    project.publish()
    project.remove()
    pem, name = tmp_path / "store.pem", ["-subj", "/CN=store", "-addext", "subjectAltName=IP:127.0.0.1"]
    sign = [servers.program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", pem, "-out", pem]
    subprocess.run([*sign, *name], check=True, capture_output=True)
    with OddStore(s3_server.environment["AWS_ENDPOINT_URL"], pem) as store:
        project.add_remote("lab", bucket, endpointurl=store.endpoint)
        with pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED"):  # which no wait would cure
            project.open()
        project.add_remote("lab", bucket, endpointurl=store.endpoint, ssl_verify=str(pem))
        assert_readable(project.open(), hirid_folder)


def test_a_broken_config_line_is_not_quoted(project):
    project.dvc("add", "data/stays")
    project.remove("data/stays")
    (project.root / ".dvc/config.local").write_text(f"['remote \"lab\"']\nsecret_access_key {servers.PASSWORD}\n")
    with pytest.raises(InputError, match="line 2 of one of its config files") as refused:
        project.open()
    assert servers.PASSWORD not in str(refused.value)


def test_a_remote_of_another_kind_matters_only_once_a_shard_is_lacking(project, hirid_folder, monkeypatch, tmp_path):
    project.dvc("add", "data/stays")
    project.add_remote("cloud", NOWHERE)
    project.commit("first")
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")  # only looked at
    assert_readable(project.open(), hirid_folder)
    project.remove("data/stays")
    assert_readable(project.open(), hirid_folder)
    assert_readable(shards := project.open("stays@first"), hirid_folder)

    project.remove(".dvc/cache")
    with pytest.raises(InputError, match=f"node a cannot see the shards.* is {NOWHERE}. Run `dvc pull`"):
        require_access(open_folder(tmp_path), on_a_worker(shards), "a")
    with pytest.raises(InputError, match=f"remote cloud is {NOWHERE}. Run `dvc pull`"):
        project.open()


def test_an_output_is_read_from_its_own_remote(project, hirid_folder, tmp_path):
    project.add_remote("patients", tmp_path / "patients")
    project.publish()
    project.add_remote("public", NOWHERE)
    project.remove("data/stays")
    project.set_output(remote="unknown")
    assert_readable(project.open(), hirid_folder)  # from the cache
    project.remove(".dvc/cache")
    with pytest.raises(InputError, match="remote is unknown, which DVC's config here lacks"):
        project.open()
    project.set_output(remote="patients")
    assert_readable(project.open(), hirid_folder)
    assert [remote.name for remote in dvc_remotes.remotes_in(str(project.root))] == ["patients", "public"]


def test_a_node_misses_any_shard_that_was_not_pushed(project, monkeypatch, tmp_path):
    project.add_remote("lab", tmp_path / "lab")
    project.publish()
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    shards = project.open()
    project.remove()
    assert shards.is_reachable()
    max((tmp_path / "lab").glob("files/md5/*/*"), key=lambda file: file.stat().st_size).unlink()
    assert not shards.is_reachable()


@pytest.mark.parametrize("subdir", ["", "icu/study"])
def test_an_import_is_read_from_its_sources_remote(tmp_path, hirid_folder, subdir):
    source = Project(tmp_path / "registry", hirid_folder, subdir)
    source.add_remote("theirs", tmp_path / "theirs")
    source.publish()
    source.remove()
    project = Project(tmp_path / "study")
    project.add_remote("ours", tmp_path / "ours")
    (project.root / "data").mkdir()
    project.dvc("imp", f"file://{source.top}", str(Path(subdir, "data/stays")), "data/stays")

    project.remove("data/stays")
    stage = (file := project.root / "data/stays.dvc").read_text()
    file.write_text(stage.replace("registry", "moved"))
    assert_readable(project.open(), hirid_folder)  # the cache is enough
    project.remove(".dvc/cache")
    with pytest.raises(InputError, match=r"moved.*which it was imported from"):
        project.open()
    file.write_text(stage)
    assert_readable(project.open(), hirid_folder)


def test_a_cloud_versioned_remote_gives_each_commits_own_files(project, bucket, hirid_folder, sprites_folder):
    client, name = boto3.client("s3"), f"versioned-{uuid.uuid4().hex[:8]}"
    client.create_bucket(Bucket=name)
    client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    project.add_remote("lab", f"s3://{name}/study", version_aware=True)
    project.dvc("add", "data/stays")
    project.commit("unpushed")
    assert_readable(project.open("stays@unpushed"), hirid_folder)
    project.publish("first")
    project.remove("data/stays")
    shutil.copytree(sprites_folder, project.root / "data/stays")
    project.publish("second")

    project.remove()
    assert_readable(project.open(), sprites_folder)
    assert_readable(project.open("stays@first"), hirid_folder)
    with pytest.raises(InputError, match="Run `dvc push`"):
        project.open("stays@unpushed")


def test_a_project_in_a_subfolder_has_its_history(tmp_path, hirid_folder, monkeypatch):
    project = Project(tmp_path / "lab", hirid_folder, "icu/study")
    project.configure("cache", dir="../../../cache")
    project.dvc("add", "data/stays")
    project.commit("before-any-remote")
    project.add_remote("lab", tmp_path / "remote")
    project.dvc("push")
    project.remove("data/stays")
    assert_readable(project.open("stays@before-any-remote"), hirid_folder)
    shutil.rmtree(tmp_path / "cache")
    assert_readable(project.open("stays@before-any-remote"), hirid_folder)

    with (project.root / ".dvc/config").open("w") as config:  # a clone would not find a relative path
        print("[core]\nremote = lab\n['remote \"lab\"']\nurl =", tmp_path / "remote", file=config)
    project.commit("second")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEDSWEEP_DVC_REPO", f"file://{project.top}")
    assert_readable(open_data("stays@second", "hirid", tmp_path), hirid_folder)


def test_a_folder_of_outputs_that_dvc_2_pushed_is_read(project, hirid_folder, tmp_path):
    project.add_remote("lab", tmp_path / "lab")
    project.dvc("add", "data")
    project.dvc("push")
    project.remove("data", ".dvc/cache")
    assert_readable(project.open(), hirid_folder)

    shutil.copytree(tmp_path / "lab/files/md5", tmp_path / "old")
    project.add_remote("lab", tmp_path / "old")
    (file := project.root / "data.dvc").write_text(file.read_text().replace("  hash: md5\n", ""))
    assert_readable(project.open(), hirid_folder)


def test_shards_prepared_without_dvc_are_not_taken_for_its_own(project, sprites_folder, monkeypatch, tmp_path):
    project.configure("cache", dir=str(tmp_path / "cache"))
    project.dvc("run", cmd="true", name="stays", outs_persist=["data/stays"])
    assert "dvc_md5" in origin_of_data("stays", "", project.root)
    project.remove("data/stays")
    shutil.copytree(sprites_folder, project.root / "data/stays")
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    assert_readable(project.open(), sprites_folder)
    assert "dvc_md5" not in origin_of_data("stays", "", project.root)
