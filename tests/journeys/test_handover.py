"""A study in a starter project: seen in MLflow's pages, exported, and repeated by someone else."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import pytest
import yaml

from medsweep_datasets import Shards
from tests import servers, ward
from tests.browser import new_page
from tests.standalone import run_standalone

FIRST_ID, PLANTED_VALUE = 7_355_608_000, "137.913"
PLANTED = re.compile(rf"(?<![\d.])7355608\d{{3}}(?!\d)|(?<!\d){re.escape(PLANTED_VALUE)}".encode())
GIT = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
SCRIPT = """
from dataclasses import replace

from ray import tune
from sizes import SMALL

from medsweep import Budget, PerChannel, Sweep
from medsweep_models import dgpvae

space = {**SMALL, "beta": tune.loguniform(0.01, 8), "length_scales": PerChannel(tune.loguniform(1, 40), "latent_dim")}
budget = Budget(trials=9, steps=27, first_rung=3, finalists=2, seeds=2)

if __name__ == "__main__":
    Sweep(replace(dgpvae.RECIPE, paper=SMALL), "stays", space, {"full": budget}).main()
"""
SIZES = 'SMALL = {"conv_channels": 4, "encoder_widths": (8,), "decoder_widths": (8,), "latent_dim": 4}\n'


@pytest.fixture(scope="module")
def study(tmp_path_factory, make_home):
    """Its code has an edit that is not committed, and so have a table of patients and another script."""
    home, folder = make_home(), tmp_path_factory.mktemp("study")

    def run(*command):
        return home.run(*command, cwd=folder)

    run("medsweep", "init", ".")
    rows = ward.rows(500, seed=1).round(2)
    rows["stay"] = FIRST_ID + rows["stay"].str[1:].astype(int)
    rows["died"] = (rows["stay"] % 3 == 0).astype(int)
    rows["MAP"] -= 3 * rows["died"]
    rows.loc[rows["minute"] == 30, "Glucose"] = rows["Glucose"].where(rows["stay"] % 100 > 0, float(PLANTED_VALUE))
    (folder / "raw").mkdir()
    rows.assign(note=1).to_csv(raw := folder / "raw/stays.csv", index=False)
    flags = {"raw": "raw/stays.csv", "name": "ward", "stay": "stay", "time": "minute", "label": "died"}
    params = yaml.safe_load((folder / "params.yaml").read_text()) | {"stays": {**flags, "ignore": ["note"]}}
    (folder / "params.yaml").write_text(yaml.safe_dump(params))
    (folder / "sweeps/ward.py").write_text(SCRIPT)
    (folder / "sweeps/sizes.py").write_text(SIZES.replace('"conv_channels": 4', '"conv_channels": 6'))
    (folder / "reviewed.csv").write_text("stay\n")
    (folder / "pull.py").write_text("")
    run("git", "init")
    run("dvc", "repro", "stays")
    run("git", "add", "--all")
    run("git", "add", "--force", "reviewed.csv")
    run(*GIT, "commit", "--message=Start")
    (folder / "sweeps/sizes.py").write_text(SIZES)
    (folder / "pull.py").write_text(f"print({PLANTED_VALUE})")
    (folder / "reviewed.csv").write_text(f"stay\n{FIRST_ID + 1}\n")

    output = run("python", "sweeps/ward.py", "--name=first", "--in-process", "--seed", "3")
    run("medsweep", "export", "first", "--out", export := tmp_path_factory.mktemp("handed over") / "first")
    return SimpleNamespace(
        **locals(), status=home.status("first"), digest=Shards(folder / "data/stays").manifest.digest
    )


@pytest.fixture
def link(study):
    command = [sys.executable, "-m", "medsweep", "ui", "first", "--port", str(servers.free_port())]
    with subprocess.Popen(command, env=study.home.environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.kill()


def column(page, name):
    """Each cell's last line, since a run's name follows a hidden label with its colour."""
    cells = page.locator(f'.ag-row [col-id*="{name}"]').all()
    by_row = {int(cell.locator("xpath=..").get_attribute("row-index")): cell.inner_text() for cell in cells}
    return [by_row[row].strip().rpartition("\n")[2] for row in sorted(by_row)]


def test_the_link_opens_the_leaderboard_one_click_the_winner_and_another_its_model(study, link):
    trials = sorted(study.status["trials"], key=lambda trial: (trial["step"], trial["score"]), reverse=True)
    winner, test = study.status["winner"], study.status["results"]["test"]["winner"]
    assert link.partition("#")[2] == re.search(r"http://127.0.0.1:5000/#(\S+)", study.output)[1]
    with new_page() as page:
        page.goto(link)
        page.locator(".ag-row").get_by_role("link", name=f"{trials[-1]['id']} first").wait_for()
        page.locator('.ag-row [col-id*="beta"]').first.wait_for()
        assert column(page, "Run Name") == ["first", *(f"{trial['id']} first" for trial in trials)]
        assert column(page, "winner")[0] == winner["trial"]
        for name, values in (
            ("validation_auroc", [t["score"] for t in trials]),
            ("beta", [t["config"]["beta"] for t in trials]),
        ):
            assert [*map(float, column(page, name)[1:])] == pytest.approx(values, abs=1e-3)

        page.locator(".ag-row").get_by_role("link", name="first", exact=True).click()
        headline = page.get_by_text(re.compile(f"^Winner: (the )?{winner['trial']}")).inner_text()
        text = page.inner_text("body")
        assert f"test auroc {fmean(test['values']):.3f}" in headline
        assert f"beta = {winner['config']['beta']:.3g}" in text
        assert "[{:.3f}, {:.3f}]".format(*test["interval"]) in text and "mlflow.pyfunc.load_model(" in text

        with page.context.expect_page() as opened:
            page.get_by_role("link", name=winner["model_uri"]).first.click()
        opened.value.get_by_text("not a medical device").wait_for(timeout=120_000)
        assert "Version 1" in opened.value.inner_text("body")


def test_the_views_charts_are_drawn(link):
    with new_page() as page:
        page.goto(f"{link}&compareRunsMode=CHART")
        page.locator(".parcoords .dimension").nth(2).wait_for(state="attached")
        *settings, objective = page.locator(".parcoords .dimension .label").all_text_contents()
        assert settings == ["beta", "length_scale.0"]
        assert objective in ("validation_auroc", "valida..._auroc")  # MLflow shortens it in a narrow chart
        page.locator(".js-plotly-plot .scatterlayer .trace").nth(8).wait_for(state="attached")


def test_the_run_names_the_data_as_dvc_does_and_the_digest_finds_it_again(study, tmp_path):
    (used,) = study.home.client.get_run(study.status["parent_run_id"]).inputs.dataset_inputs
    source, lock = yaml.safe_load(used.dataset.source), yaml.safe_load((study.folder / "dvc.lock").read_text())
    assert (used.dataset.name, source["digest"]) == ("ward", study.digest)
    assert source["dvc_md5"] == lock["stages"]["stays"]["outs"][0]["md5"]
    assert source["dvc_revision"] == study.run("git", "rev-parse", "HEAD").strip()

    shards = shutil.move(study.folder / "data/stays", tmp_path)  # so only DVC's cache has them
    try:
        assert "No overlap" in study.run("medsweep", "evaluate", "first", "--data", study.digest[:8])
    finally:
        shutil.move(shards, study.folder / "data")


def test_the_exported_model_predicts_without_medsweep(study, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (study.export / "README.md").read_text(), re.DOTALL)
    shutil.copytree(study.export / "model", tmp_path / "model")
    assert re.search(r"stay +minute +z0", run_standalone(code, tmp_path / "model", tmp_path))


def test_the_readmes_commands_give_the_same_digest_and_scores_with_no_medsweep_installed(study, make_home, tmp_path):
    export, home, prefix = shutil.copytree(study.export, tmp_path / "export"), make_home(), tmp_path / "environment"
    venv.create(prefix, symlinks=True)
    Path(sysconfig.get_path("purelib", "venv", {"base": prefix}), "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )
    environment = {name: value for name, value in home.environment.items() if name != "PYTHONPATH"}
    environment |= {"PATH": f"{prefix / 'bin'}:{environment['PATH']}", "RAW": str(study.raw)}
    assert subprocess.run(["python", "-c", "import medsweep"], env=environment, capture_output=True).returncode == 1

    readme = (export / "README.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", readme, re.DOTALL))
    done = subprocess.run(["bash", "-euc", script], cwd=export, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert Shards(export / "shards").manifest.digest == study.digest and study.digest in readme
    assert re.search(rf"its latents +\d+ +{study.status['winner']['test']:.3f} ", done.stdout)
    names = re.findall(r"^Sweep (\S+)$", done.stdout, re.MULTILINE)
    assert [len(home.status(name)["trials"]) for name in names] == [1, 9]
    for name in names:
        found, expected = (
            status["results"]["test"]["winner"]["values"] for status in (home.status(name), study.status)
        )
        assert found == pytest.approx(expected, abs=1e-6)


def test_the_export_has_the_code_that_ran_its_diff_and_a_card_with_the_settings(study):
    assert (study.export / "code/sizes.py").read_text() == SIZES
    assert f"+{SIZES}" in (study.export / "changes.diff").read_text()
    assert re.search(r"^torch==[\d.]+$", (study.export / "requirements.txt").read_text(), re.MULTILINE)
    card = (study.export / "model/MODEL_CARD.md").read_text()
    assert "350 / 75 / 75 stays" in card and "python ward.py --data SHARDS --in-process --seed 3" in card
    assert f"| beta | {study.status['winner']['config']['beta']:.3g} |" in card
    assert len((study.export / "trials.csv").read_text().splitlines()) > 9


def test_no_planted_id_or_value_is_in_the_export_or_in_mlflow(study):
    assert len({*PLANTED.findall(study.raw.read_bytes())}) == 501
    tracked = [study.home.path / "mlflow.db", *(study.home.path / "mlflow-artifacts").rglob("*")]
    assert any(path.name == "report.html" for path in tracked)
    files = [path for path in (*study.export.rglob("*"), *tracked) if path.is_file()]
    assert [path for path in files if PLANTED.search(path.read_bytes())] == []
    assert not [path for path in study.export.rglob("*") if path.is_file() and bytes(study.folder) in path.read_bytes()]
