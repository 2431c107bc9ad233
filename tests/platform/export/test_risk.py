"""A registered model's risk: from Python, from a server, from files and in another hospital."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from medsweep.cli.app import main
from medsweep.storage.manifests import save_manifest
from medsweep_datasets import Shards
from medsweep_datasets.icu.table.prepare import prepare
from medsweep_models import dgpvae
from tests import ward
from tests.own_table import saved
from tests.platform.export.test_input_checks import serve

pytestmark = pytest.mark.slow

RISK = {"output": "risk"}
CONFIG = dgpvae.Config(latent_dim=4, conv_channels=8, conv_width=3, encoder_widths=(16,), decoder_widths=(8,))
RICH = {"look_ahead": False, "sees_mask": True, "sees_static": True, "outcome_weight": 30, "rotation": "sparsity"}


def hospital(seed, stays=300):
    """The old and the women die more often, and those who die have a low pressure and more laboratory tests."""
    random, rows = np.random.default_rng(seed), ward.rows(stays, seed=seed).round(2)
    static = pd.DataFrame({"stay": rows["stay"].unique(), "Age": random.integers(20, 90, stays) * 1.0})
    static["Sex"], static.loc[::9, "Age"] = random.choice(["F", "M"], stays), np.nan
    static["died"] = (random.random(stays) < static["Age"].fillna(50) / 200 + 0.2 * (static["Sex"] == "F")) * 1
    died = rows[["stay"]].merge(static)["died"]
    rows["MAP"] -= 3 * died
    rows.loc[random.random(len(rows)) > 0.2 + 0.2 * died, ["Creatinine", "Glucose"]] = np.nan
    return rows, static


def shards(folder, rows, static, label="died"):
    folder.mkdir(exist_ok=True)
    files = saved(folder / "rows.csv", rows), saved(folder / "static.csv", static)
    prepare(files[0], folder / "shards", static=files[1:], stay="stay", time="minute", label=label, name=folder.name)
    return Shards(folder / "shards")


ROWS, STATIC = hospital(0)
GIVEN = ROWS.merge(STATIC.drop(columns="died"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return shards(tmp_path_factory.mktemp("swept"), ROWS, STATIC)


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    config = dgpvae.Config(**vars(CONFIG) | RICH)
    return ward.exported(dgpvae.RECIPE, config, data, tmp_path_factory.mktemp("model"), with_heads=True)


@pytest.fixture(scope="module")
def model(folder):
    return ward.loaded(folder)


def last_risks(risks, static):
    return risks.groupby("stay")["risk"].last()[static["stay"]]


def test_python_a_server_and_files_give_one_risk_with_the_advertised_score(model, folder, data, command, tmp_path):
    risks = model.predict(GIVEN, params=RISK)
    assert list(risks) == ["stay", "minute", "risk"] and len(risks) == len(GIVEN)
    body = {"dataframe_split": json.loads(GIVEN.to_json(orient="split")), "params": RISK}
    pd.testing.assert_frame_equal(pd.DataFrame(serve(model, json.dumps(body))), risks)
    files = saved(tmp_path / "rows.csv", ROWS), "--static", saved(tmp_path / "static.csv", STATIC)
    assert command(main, "medsweep", "predict", folder, *files, "--out", tmp_path / "out").status == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/risk.csv"), risks)

    results = json.loads((folder.parents[1] / "readouts/t-test.json").read_text())
    advertised = next(row["metrics"] for row in results["heads"] if row["name"] == results["chosen"])
    tested = STATIC[STATIC["stay"].isin(data.manifest.splits["test"])]
    for name, score in (("auroc", roc_auc_score), ("brier", brier_score_loss)):
        assert score(tested["died"], last_risks(risks, tested)) == pytest.approx(advertised[name], abs=1e-5)
    assert advertised["auroc"] > 0.8


def test_a_risk_uses_no_later_row_and_no_other_stay(model):
    whole = model.predict(GIVEN[:240], params=RISK).set_index(["stay", "minute"])
    for hours in (1, 5):
        cut = model.predict(GIVEN[60:120].query(f"minute < {60 * hours}"), params=RISK).set_index(["stay", "minute"])
        np.testing.assert_allclose(cut, whole.loc[cut.index], atol=1e-6)


def test_static_inputs_count_in_any_letter_case_and_on_any_one_row(model):
    rows = GIVEN[12:24]
    risk = model.predict(rows, params=RISK)["risk"]
    once = rows.assign(Age=rows["Age"][-1:], Sex=rows["Sex"][:1].str.lower()).rename(columns={"Age": "AGE"})
    assert model.predict(once, params=RISK)["risk"].equals(risk)
    assert not np.allclose(model.predict(rows.assign(Age=rows["Age"] + 20), params=RISK)["risk"], risk)
    unknown = model.predict(rows.assign(Sex=None), params=RISK)
    assert model.predict(rows.assign(Sex=" "), params=RISK).equals(unknown)
    assert model.predict(rows.assign(Age=1e300), params=RISK)["risk"].notna().all()
    with pytest.warns(match="no column age, sex"):
        assert model.predict(ROWS[:12]).equals(model.predict(ROWS[:12].assign(age=np.nan, sex=None)))


@pytest.mark.parametrize(
    ("rows", "output", "message"),
    [
        (ROWS, "risk", "no column age, sex. One that is not known may be all NaN"),
        (GIVEN.assign(Sex="Planted"), "risk", r"must hold one of: f, m\. Row 1 does not\. Give"),
        (GIVEN.assign(Age=GIVEN.index), "risk", "age is a static input, and changes within a stay"),
        (GIVEN.assign(Age=GIVEN["Age"] * 365), "risk", "age is far from the training data"),
        (GIVEN, "prediction", "output is 'latents' or 'risk'"),
    ],
    ids=["absent", "another spelling", "changing", "another unit", "another output"],
)
def test_what_would_give_a_wrong_risk_is_refused(model, rows, output, message):
    with pytest.raises(ValueError, match=message):
        model.predict(rows, params={"output": output})


def test_files_need_their_static_inputs_unless_those_are_ignored(folder, model, command, tmp_path):
    predict = main, "medsweep", "predict", folder, saved(tmp_path / "rows.csv", ROWS[:30]), "--out", tmp_path / "out"
    assert "--ignore age --ignore sex" in command(*predict).output and not (tmp_path / "out/latents.csv").exists()
    spelled = saved(tmp_path / "static.csv", STATIC.replace({"F": "female", "M": "male"}))
    assert "Most values of sex are none of the model's: f, m" in command(*predict, "--static", spelled).output
    assert "lacks the model's static" in command(*predict, "--static", saved(tmp_path / "none.csv", STATIC[:0])).output
    said = command(*predict, "--static", saved(tmp_path / "some.csv", STATIC[:2])).output
    assert "Of 3 stays, the model takes for unknown: age in 2, sex in 1." in said
    assert command(*predict, "--overwrite", "--ignore=age", "--ignore=sex", "--until=12h").status == 0
    until = pd.concat([ROWS[:30], pd.DataFrame({"stay": ["S2"], "minute": 719})]).assign(age=np.nan, sex=np.nan)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/risk.csv"), model.predict(until, params=RISK))


def test_another_hospital_is_scored_whole_and_what_it_never_measures_is_named(folder, model, data, command, tmp_path):
    save_manifest(data.manifest)
    rows, static = hospital(1, 120)
    rows["Glucose"], static["Age"] = np.nan, static["Age"] + 10
    shards(tmp_path, rows, static)
    said = command(main, "medsweep", "evaluate", folder, "--data", tmp_path / "shards", "--split=all").output
    assert "It lacks Glucose, which" in said and "in 120 stays" in said and "probe" not in said
    assert "Of 120 stays, the model takes for unknown: age in 14." in said and "means nothing" not in said
    risks = last_risks(model.predict(rows.merge(static.drop(columns="died")), params=RISK), static)
    (auroc, _), (brier, _, ratio) = (
        map(float, re.findall(r"([\d.]+) \[", row)) for row in re.findall("model +120.*", said)
    )
    expected = (
        roc_auc_score(static["died"], risks),
        brier_score_loss(static["died"], risks),
        static["died"].sum() / risks.sum(),
    )
    assert (auroc, brier, ratio) == pytest.approx(expected, abs=6e-4)


def test_another_outcome_is_pointed_out_and_another_spelling_refused(folder, data, command, tmp_path):
    save_manifest(data.manifest)
    rows, static = hospital(2, 80)
    static = static.rename(columns={"died": "survived"})
    evaluate = main, "medsweep", "evaluate", folder, "--split=all", "--data"
    shards(tmp_path / "other", rows, static, "survived")
    said = command(*evaluate, tmp_path / "other/shards").output
    assert "\nThe model predicts died. Its row means nothing unless that is survived." in said
    static["Sex"] = np.resize(["F", "Male", "Male"], 80)
    shards(tmp_path / "spelled", rows, static, "survived")
    said = command(*evaluate, tmp_path / "spelled/shards").output
    assert "Most values of sex in spelled are none of the model's: f, m" in said
