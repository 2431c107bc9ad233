"""`medsweep evaluate`, on tables of made-up stays."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from medsweep import Budget, Sweep
from medsweep.cli.app import main
from medsweep.space.configs import config_values
from medsweep.storage.manifests import save_manifest
from medsweep_datasets import Shards
from medsweep_datasets.icu.table.prepare import prepare
from medsweep_models import dgpvae
from tests import ward
from tests.models.own import risk_networks

SMALL = dgpvae.Config(batch_size=8, conv_channels=8, encoder_widths=(16,), decoder_widths=(8,), latent_dim=4)
HORIZON = 12  # the training stays were cut there


def cohort(seed, hours=12, first_id=0):
    """400 stays, in which those who die have a low pressure."""
    rows = ward.rows(400, hours, seed).round(3)
    rows["stay"] = rows["stay"].str[1:].astype(int) + first_id
    rows["died"] = (rows["stay"] % 2 == 0).astype(int)
    rows["MAP"] -= 5 * rows["died"]
    return rows


def prepared(folder, rows, units=None, **options):
    folder.mkdir()
    rows.to_csv(folder / "rows.csv", index=False)
    if units:
        (folder / "units.csv").write_text(f"variable,concept,unit\nGlucose,sugar,{units}\n")
        options["concepts"] = folder / "units.csv"
    prepare(folder / "rows.csv", folder / "shards", stay="stay", time="minute", label="died", **options)
    return folder / "shards"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    return Shards(prepared(tmp_path_factory.mktemp("swept") / "data", cohort(0), "mg/dL"))


@pytest.fixture(scope="module")
def encoder(swept, tmp_path_factory):
    return ward.exported(dgpvae.RECIPE, SMALL, swept, tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def evaluate(command, swept):
    save_manifest(swept.manifest)

    def run(model, data, status=0):
        finished = command(main, "medsweep", "evaluate", model, "--data", data)
        assert finished.status == status, finished.output
        return finished.output

    return run


def first_row(output):
    """Its name, number of patients and AUROC."""
    name, patients, auroc = re.search(r"auroc.*\n(\D+?) +(\d+) +([\d.]+)", output).groups()
    return name, int(patients), float(auroc)


def test_the_same_stays_under_other_ids_are_found_and_left_out_of_the_headline(evaluate, encoder, swept, tmp_path):
    rows = cohort(0)
    data = prepared(tmp_path / "mrn", rows.assign(mrn=9000 + rows["stay"]), patient="mrn")
    stays = [str(int(patient) - 9000) for patient in Shards(data).manifest.splits["test"]]
    trained, chose, new = (sum(stay in ids for stay in stays) for ids in swept.manifest.splits.values())
    output = evaluate(encoder, data)
    assert min(trained, chose, new) > 0
    assert f"of these 60 patients, {trained} trained the model and {chose} helped" in output
    assert first_row(output)[:2] == ("refitted probe on its latents", new)
    assert re.search(r"latents, with the overlap +60 ", output)


def test_a_model_that_has_seen_every_patient_gets_no_fair_score(command, evaluate, encoder, swept, tmp_path):
    data = prepared(tmp_path / "seen", cohort(0).query(f"stay in {[*map(int, swept.manifest.splits['train'])]}"))
    output = evaluate(encoder, data)
    assert "There is no fair score" in output
    assert first_row(output)[0].endswith("with the overlap")


@pytest.mark.slow
def test_preparing_the_same_stays_again_does_not_restart_the_count_of_openings(evaluate, encoder, tmp_path):
    def openings(name, rows, **options):
        return int(re.search(r"this storage: (\d+)", evaluate(encoder, prepared(tmp_path / name, rows, **options)))[1])

    rows = cohort(1, first_id=1000)
    assert openings("first", rows) == 1
    assert openings("a flag", rows, ignore=["Temp"]) == 2
    assert openings("other ids", rows.assign(mrn=9000 + rows["stay"]), patient="mrn") == 3
    assert openings("strangers", cohort(2, first_id=2000)) == 1


def test_a_risk_model_is_scored_by_its_own_output_and_not_by_a_refitted_probe(evaluate, swept, tmp_path):
    model = ward.exported(risk_networks.recipe_with(), risk_networks.Config(learning_rate=0.1), swept, tmp_path)
    rows = cohort(3, hours=30, first_id=1000).eval("died = 1 - died")  # a new probe would learn this, the model not
    data = prepared(tmp_path / "other", rows)
    tested = rows[rows["stay"].astype(str).isin(Shards(data).manifest.splits["test"])]
    risks = ward.loaded(model).predict(tested.drop(columns="died")).query("minute == 11 * 60")
    expected = roc_auc_score(risks["stay"] % 2 == 1, risks["z0"])
    output = evaluate(model, data)
    assert first_row(output) == ("model", 60, pytest.approx(expected, abs=1e-3))
    assert expected < 0.4 < 0.6 < float(re.search(r"refitted probe on its outputs +60 +([\d.]+)", output)[1])


def test_the_models_horizon_holds_on_longer_stays_and_a_variable_may_be_absent(evaluate, encoder, tmp_path):
    rows = cohort(4, hours=np.where(np.arange(400) % 5, 40, 4), first_id=1000).drop(columns="Creatinine")
    changed = rows.assign(MAP=rows["MAP"].where(rows["minute"] < 60 * HORIZON, 80 - 30 * rows["died"]))
    data = prepared(tmp_path / "long", rows)
    ended = sum(int(stay) % 5 == 0 for stay in Shards(data).manifest.splits["test"])
    output = evaluate(encoder, data)
    assert f"first {HORIZON} hours, in {60 - ended} stays" in output and f"own, and {ended} stays that were" in output
    assert "It lacks Creatinine" in output
    name, stays, auroc = first_row(evaluate(encoder, prepared(tmp_path / "changed", changed)))
    assert first_row(output) == (name, stays, pytest.approx(auroc, abs=2e-3))
    assert (stays, auroc < 0.99) == (60 - ended, True)


def test_other_units_steps_and_names_are_refused_in_one_message(evaluate, encoder, tmp_path):
    rows = cohort(5).rename(columns={"MAP": "Mean BP"})
    output = evaluate(encoder, prepared(tmp_path / "other", rows, "mmol/L", step="2h"), status=2)
    for part in ("Glucose is in mmol/L, and the model takes mg/dL", "--step 60m", "model's MAP", "--ignore 'Mean BP'"):
        assert part in output


def test_shards_without_fingerprints_are_not_called_free_of_overlap(command, encoder, swept, tmp_path):
    save_manifest(replace(swept.manifest, fingerprints={}))
    arguments = "medsweep", "evaluate", encoder, "--data", prepared(tmp_path / "ids", cohort(0, first_id=1000))
    assert "Overlap was NOT checked by content" in command(main, *arguments).output
    save_manifest(swept.manifest)
    assert "OVERLAP" in command(main, *arguments).output


def test_another_hospital_that_numbers_its_stays_alike_has_no_overlap(evaluate, encoder, swept, tmp_path):
    data = prepared(tmp_path / "other", cohort(1).query("stay >= 250"))
    output = evaluate(encoder, data)
    alike = set(Shards(data).manifest.splits["test"]) - set(swept.manifest.splits["test"])
    assert alike and "OVERLAP" not in output
    assert f"{len(alike)} have the id of one who did" in output


@pytest.mark.slow
def test_patients_that_a_warm_start_learnt_from_helped_to_choose_the_model(command, home, swept, tmp_path):
    sweep = Sweep(dgpvae.RECIPE, "table", config_values(SMALL), {"full": Budget(1, 2, 2)})
    other = prepared(tmp_path / "other", cohort(1, first_id=1000), "mg/dL")
    sweep.run(data=other, name="earlier", confirm=0, no_test=True)
    sweep.run(data=swept, name="warm", confirm=0, warm_start=["earlier"])
    output = command(main, "medsweep", "evaluate", "warm", "--data", other, "--split", "all").output
    assert "of these 400 stays, 0 trained the model and 340 helped to choose it" in output
    assert first_row(output.partition("OVERLAP")[2])[1] == 60
