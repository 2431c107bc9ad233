from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from scipy import stats

from medsweep import Comparison, Condition
from medsweep.journal.status import read_state, sweep_names
from medsweep.space.seeds import confirmation_seed
from medsweep.storage.layout import sweep_folder
from medsweep.storage.results import load_score
from medsweep_datasets.icu import hirid, prepare
from tests import tiny
from tests.pages import WrittenPage
from tests.test_layout import ROOT

pytestmark = pytest.mark.slow


def fixed(**settings):
    return replace(tiny.SWEEP, space=settings)  # in place of the paper's rate


def split_as(splits, raw, out):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prepare, "split_with_copies", lambda *_: splits)
        prepare.prepare(hirid.SOURCE, raw, out)
    return out


@pytest.fixture(scope="module")
def other_fold(hirid_raw, icu_data, tmp_path_factory):
    """Its test patients are the first fold's validation patients."""
    splits = icu_data.manifest.splits
    swapped = {**splits, "validation": splits["test"], "test": splits["validation"]}
    return split_as(swapped, hirid_raw, tmp_path_factory.mktemp("fold"))


@pytest.fixture(scope="module")
def third_fold(hirid_raw, icu_data, tmp_path_factory):
    """It tests on the first fold's test patients, and leaves out the other fold's."""
    train, _, test = icu_data.manifest.splits.values()
    fewer = {"train": train[20:], "validation": train[:20], "test": test}
    return split_as(fewer, hirid_raw, tmp_path_factory.mktemp("fold"))


@pytest.fixture
def compare(command, backend, hirid_folder, other_fold, tmp_path):
    def run(*flags, status=0, **changes):
        comparison = Comparison(
            methods={"<b>fast": fixed(rate=0.03), "=slow": fixed(rate=0.001)},
            conditions={"6%": Condition([str(hirid_folder), str(other_fold)], {"step_log": str(tmp_path / "steps")})},
            seeds={"full": 2},
            steps={"full": 9},
            published={"error": {"=slow": {"6%": "0.5 ± 0.1"}}},
            differences=["Theirs had more data."],
        )
        finished = command(replace(comparison, **changes).main, "table.py", "--out", tmp_path / "out", *backend, *flags)
        assert finished.status == status, finished.output
        return finished.output

    return run


def test_the_table_matches_scipy_on_paired_patients_and_resumes(compare, tmp_path):
    def steps_trained():
        return len((tmp_path / "steps").read_text().splitlines())

    compare()
    compare()
    assert steps_trained() == 2 * 2 * 2 * 9
    compare("--seeds", 3)
    assert steps_trained() == 2 * 2 * 3 * 9

    page, errors, runs = WrittenPage(tmp_path / "out"), {}, {}
    for _, cell in page.table("cells").iterrows():
        seeds = [load_score(sweep_folder(cell["sweep"]), f"given-seed{seed}", "test") for seed in range(3)]
        means = np.mean([score.per_patient["error"].double().numpy() for score in seeds], axis=0)
        errors.setdefault(cell["method"], []).append(dict(zip(seeds[0].patients, means, strict=True)))
        runs.setdefault(cell["method"], []).extend(score.metrics["error"] for score in seeds)
    table = page.table("error").set_index("method")
    for method, folds in errors.items():
        assert table.loc[method, ["mean", "sd", "runs"]].tolist() == pytest.approx(
            [np.mean(runs[method]), np.std(runs[method], ddof=1), 6]
        )
        samples = [list(fold.values()) for fold in folds]
        expected = stats.bootstrap(samples, lambda a, b, axis: (a.mean(axis) + b.mean(axis)) / 2, rng=0)
        assert table.loc[method, ["low", "high"]].tolist() == pytest.approx(
            expected.confidence_interval, abs=0.3 * expected.standard_error
        )

    fast, slow = (first | second for first, second in errors.values())
    (test,) = page.table("error_tests").to_dict("records")
    gaps = [[fast[id] - slow[id] for id in fold] for fold in errors["<b>fast"]]
    by_seed = stats.ttest_ind(*(np.reshape(values, (2, 3)).mean(0) for values in runs.values()), equal_var=False)
    of_seeds = np.diff(by_seed.confidence_interval()).item() / 2
    of_patients = stats.t(len(fast) - 2).isf(0.025) * np.hypot(*map(stats.sem, gaps)) / 2
    assert test["seeds"] == 3
    assert test["high"] - test["difference"] == pytest.approx(np.hypot(of_seeds, of_patients), rel=0.1)
    assert test["difference"] == pytest.approx(np.mean(runs["<b>fast"]) - np.mean(runs["'=slow"]))
    assert "rate=0.03" in page.text
    assert table.loc["'=slow", ["published", "tuning"]].tolist() == ["0.5 ± 0.1", "none"]
    assert "Theirs had more data." in page.text
    assert "b" not in page.tags


def test_tuned_settings_are_taken_only_where_their_sweep_never_saw_the_test(compare, run_sweep, other_fold, tmp_path):
    run_sweep("--name", "first", "--trials", 3, "--confirm", 0, "--no-test")
    output = compare("--tuned", "=SLOW=first", status=2)
    assert "first trained on or chose by 23 of the test patients" in output
    assert sweep_names() == ["first"]

    run_sweep("--name", "second", "--trials", 2, "--confirm", 0, "--no-test", "--seed", 1, data=other_fold)
    compare("--tuned", "=slow=second", "--tuned", "=slow=first", "--method", "=slow", "--seeds", 1)
    page = WrittenPage(tmp_path / "out")
    sources = page.table("settings")["tuned by"].tolist()
    assert sources == ["first", "second"]
    for source, cell in zip(sources, page.table("cells")["sweep"], strict=True):
        tuned, trained = read_state(source), read_state(cell)
        assert (
            trained.trials["given-seed0"].drawn.config["rate"]
            == tuned.trials[tuned.chosen.model_trial].drawn.config["rate"]
        )
        assert trained.trials["given-seed0"].drawn.seed != confirmation_seed(tuned.created.identity["seed"], 0)
    assert page.table("error")["tuning"].item().startswith("5 trials, ")


def test_a_warm_start_is_refused_where_it_or_a_sweep_behind_it_saw_the_test(run_sweep, home, other_fold, third_fold):
    flags = ["--no-test", "--trials=2", "--confirm=0"]
    run_sweep(*flags, "--name=first")
    output = run_sweep(*flags, "--name=leak", "--warm-start=first", data=other_fold, status=2)
    assert "first trained on or chose by" in output and home.status("leak") is None
    run_sweep(*flags, "--name=fewer", data=third_fold)
    run_sweep(*flags, "--name=fair", "--warm-start=fewer", data=other_fold)
    run_sweep(*flags, "--name=between", "--warm-start=first", data=third_fold)
    assert "between trained on" in run_sweep(*flags, "--warm-start=between", data=other_fold, status=2)


def test_a_diverged_cell_is_named_and_the_rest_are_kept(compare, hirid_folder, tmp_path):
    methods = {"broken": fixed(fault="nan"), "valid": fixed(rate=0.01)}
    assert "1 of 2 cells" in compare("--data", hirid_folder, "--seeds", 1, methods=methods, status=1)
    page = WrittenPage(tmp_path / "out")
    assert page.table("error")["method"].tolist() == ["valid"]
    assert "broken, 6%: left out" in page.text


def test_bad_flags_are_refused_before_any_training(compare, hirid_folder, tmp_path):
    assert "share 23 test patients" in compare("--data", hirid_folder, "--data", hirid_folder, status=2)
    assert "6% fixes step_log" in compare("--set", "step_log=elsewhere", status=2)
    assert "There is no condition '7%'" in compare("--condition", "7%", status=2)
    assert "There is no sweep named gone" in compare("--tuned", "=slow=gone", status=2)
    (tmp_path / "out").mkdir(exist_ok=True)
    (tmp_path / "out/report.html").write_text("mine")
    assert "--overwrite" in compare(status=2)
    assert sweep_names() == []


@pytest.mark.parametrize(
    ("script", "data", "flags", "cells"),
    [
        ("table_acdc", "acdc_folder", [], 15),
        ("table_few_labels", "acdc_folder", [], 2),
        ("table_hirid", "hirid_folder", [], 2),
        ("table_images", "sprites_folder", ["--condition", "sprites"], 8),
    ],
)
@pytest.mark.parametrize("preset", ["quick", "full"])
def test_the_papers_tables_plan_every_cell(command, request, monkeypatch, script, data, flags, cells, preset):
    monkeypatch.syspath_prepend(ROOT / "sweeps")
    comparison = import_module(script).comparison
    flags = ["--data", request.getfixturevalue(data), "--preset", preset, "--dry-run", *flags]
    finished = command(comparison.main, f"{script}.py", *flags)
    assert (finished.status, finished.output.count(f"{script}_")) == (0, cells), finished.output
    for measure, methods in comparison.published.items():
        assert measure in [getattr(one, "name", one) for one in comparison.measures]
        assert all(name in comparison.methods and {*row} <= {*comparison.conditions} for name, row in methods.items())
