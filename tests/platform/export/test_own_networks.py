"""Users' networks as registered models: on raw ICU rows, on scans, and on arrays."""

import json
import re
from dataclasses import dataclass

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional as F

from medsweep.export.networks import write_networks
from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.horizon import cohort_at
from medsweep_datasets.icu.stays import load_stays
from medsweep_datasets.icu.table.prepare import prepare
from medsweep_models import Objective
from medsweep_models.metrics.auroc import auroc
from medsweep_models.own import labelled_slices, labelled_volumes, module_recipe
from tests import own_scans, ward
from tests.models.own import datasets

CPU, HOURS = ward.CPU, 8
AUROC = Objective("auroc", "max", lambda cases: auroc(cases["z"], cases["y"] > 0))


@dataclass(frozen=True)
class Config:
    learning_rate: float = 0.1
    batch_size: int = 32
    output: str = "logit"


class ForAStay(nn.Module):
    def __init__(self, config, shape):
        super().__init__()
        self.output, self.layer = config.output, nn.Linear(HOURS * 8 + 1, 2)

    def forward(self, age, mask, values):
        logits = self.layer(torch.cat([values.flatten(1), mask.flatten(1).float(), age], dim=1))
        return {"logit": logits[:, 0], "probability": logits[:, :1].sigmoid(), "classes": logits}[self.output]


def stays(data, split):
    cohort = cohort_at(data, split, HOURS)
    return cohort.ids, {"values": cohort.values, "age": cohort.static, "mask": cohort.observed}, cohort.labels


def log_odds(outputs):
    return outputs if outputs.ndim == 1 else outputs[:, 0].logit() if outputs.shape[1] == 1 else outputs.diff()[:, 0]


def stay_recipe(examples=stays):
    def loss(network, config, inputs, y):
        return F.binary_cross_entropy_with_logits(log_odds(network(**inputs)), y, pos_weight=torch.tensor(9.0))

    def score(outputs, y):
        return {"z": log_odds(outputs), "y": y}

    return module_recipe("stay", Config, ForAStay, examples, loss, score, AUROC, raw_units=True)


def table(folder, label):
    random, rows = np.random.default_rng(0), ward.rows(600, HOURS).round(3)
    number = rows["stay"].str[1:].astype(int)
    rows["age"] = 40 + number % 47
    rows["y"] = (number % 4 == 0 if label == "of stays" else rows["Temp"] + random.normal(size=len(rows)) > 37.5) * 1
    rows["MAP"] -= 25 * rows["y"]
    rows["minute"] -= 30
    rows[ward.NAMES[1:]] = rows[ward.NAMES[1:]].mask(random.random((len(rows), 3)) < 0.3)
    rows.to_csv(folder / "rows.csv", index=False)
    prepare(folder / "rows.csv", folder / "shards", stay="stay", time="minute", label="y", inputs=["age"])
    return rows, Shards(folder / "shards")


@pytest.mark.slow
@pytest.mark.parametrize("output", ["logit", "probability", "classes"])
def test_one_output_for_a_stay_becomes_a_calibrated_risk_with_the_trials_score(tmp_path, medsweep, output):
    (rows, data), recipe, config = table(tmp_path, "of stays"), stay_recipe(), Config(output=output)
    folder, trial = ward.exported(recipe, config, data, tmp_path, with_heads=True), recipe.build(config, data, 0, CPU)
    datasets.losses(trial, 3)
    medsweep("predict", folder, tmp_path / "rows.csv", "--out", tmp_path / "out")
    risk = pd.read_csv(tmp_path / "out/risk.csv").query(f"minute == {60 * (HOURS - 1)}").set_index("stay")["risk"]
    labels, tested = rows.groupby("stay")["y"].first(), trial.score("test").metrics["auroc"]
    validation, test = (data.manifest.splits[split] for split in ("validation", "test"))
    assert roc_auc_score(labels[test], risk[test]) == pytest.approx(tested, abs=1e-3) and tested > 0.6
    assert risk[validation].mean() == pytest.approx(labels[validation].mean(), abs=0.04)
    scored = medsweep("evaluate", folder, "--data", tmp_path / "shards")
    assert float(re.search(r"\nmodel +\d+ +([\d.]+)", scored)[1]) == pytest.approx(tested, abs=1e-3)

    early = ward.loaded(folder).predict(rows[rows["minute"] < 180].drop(columns="y"), params={"output": "risk"})
    whole = pd.read_csv(tmp_path / "out/risk.csv").merge(early, on=["stay", "minute"])
    np.testing.assert_allclose(whole["risk_x"], whole["risk_y"], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "output"), [(torch.clone, "prediction"), (torch.log, None)])
def test_a_number_is_predicted_only_on_its_own_scale_and_a_network_may_leave_static_inputs_out(tmp_path, scale, output):
    rows = ward.rows(200, HOURS).round(3)
    number = rows["stay"].str[1:].astype(int)
    rows = rows.assign(age=40 + number % 47, y=2.5 + number % 31)
    rows["Glucose"] = rows["Glucose"].where(number % 2 == 0)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    prepare(tmp_path / "rows.csv", tmp_path / "shards", stay="stay", time="minute", label="y", inputs=["age"])

    def examples(data, split):
        cohort = cohort_at(data, split, HOURS)
        return cohort.ids, (cohort.values, cohort.observed), cohort.labels

    def loss(network, config, inputs, y):
        return F.mse_loss(network(*inputs), scale(y))

    def correlation(outputs, y):  # which any scale would satisfy
        return torch.corrcoef(torch.stack([outputs, y]))[0, 1]

    recipe = module_recipe("y", Config, OfValues, examples, loss, correlation, Objective("r", "max"), raw_units=True)
    folder = ward.exported(recipe, Config(), Shards(tmp_path / "shards"), tmp_path, with_heads=bool(output))
    assert bool(recipe.readout.fit(recipe.build(Config(), Shards(tmp_path / "shards"), 0, CPU))) == bool(output)
    assert json.loads((folder / "artifacts/settings.json").read_text()).get("output") == output


class OfValues(nn.Linear):
    def __init__(self, config, shape):
        super().__init__(4, 1)

    def forward(self, values, mask):
        return super().forward(values * mask).mean((1, 2))


class ForEachStep(nn.Linear):
    def __init__(self, config, shape):
        super().__init__(shape[1], 1)

    def forward(self, inputs):
        return super().forward(inputs)[..., 0]


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 4], ids=["from admission", "within a stay"])
def test_an_output_for_each_step_becomes_a_risk_of_each_steps_label(tmp_path, first):
    def examples(data, split):
        found = load_stays(data, split)
        steps = found.starts[:, None] + np.arange(first, HOURS)
        return found.ids, found.inputs(steps), found.labels[steps]

    def loss(network, config, inputs, y):
        return F.binary_cross_entropy_with_logits(network(inputs), y)

    recipe = module_recipe(
        "step", Config, ForEachStep, examples, loss, lambda z, y: {"z": z, "y": y}, AUROC, raw_units=True
    )
    (rows, data), config = table(tmp_path, "of steps"), Config()
    folder, trial = ward.exported(recipe, config, data, tmp_path, with_heads=True), recipe.build(config, data, 0, CPU)
    datasets.losses(trial, 3)
    risks = ward.loaded(folder).predict(rows.drop(columns="y"), params={"output": "risk"}).merge(rows)
    risks = risks[risks["stay"].isin(data.manifest.splits["test"]) & (risks["minute"] >= 60 * first)]
    assert roc_auc_score(risks["y"], risks["risk"]) == pytest.approx(trial.score("test").metrics["auroc"], abs=1e-4)


def test_inputs_that_are_not_the_shards_own_are_refused(tmp_path):
    def inverted(data, split):
        ids, inputs, labels = stays(data, split)
        return ids, inputs | {"mask": ~inputs["mask"]}, labels

    recipe = stay_recipe(inverted)
    with pytest.raises(InputError, match="Derive other inputs in the network"):
        recipe.inference(recipe.build(Config(), table(tmp_path, "of stays")[1], 0, CPU))


def segmenter(config, shape):
    layer = nn.Conv2d if len(shape) == 3 else nn.Conv3d
    with torch.no_grad():
        made = layer(1, 3, 1)
        made.weight.copy_(torch.tensor([0, 30.0, -30]).view_as(made.weight))
        made.bias.copy_(torch.tensor([0, -21.0, 6]))
    return made


def scan_recipe(examples):
    def score(logits, masks):
        return (logits.argmax(1) == masks).flatten(1).float().mean(1)

    def loss(network, config, images, masks):
        return F.cross_entropy(network(images), masks)

    return module_recipe("scan", Config, segmenter, examples, loss, score, Objective("accuracy", "max"), raw_units=True)


@pytest.mark.slow
@pytest.mark.parametrize("examples", [labelled_slices, labelled_volumes])
def test_a_segmenter_of_slices_or_volumes_predicts_on_nifti_files(scans_data, tmp_path, medsweep, examples):
    recipe, config = scan_recipe(examples), Config(learning_rate=1e-3, batch_size=2)
    folder, trial = ward.exported(recipe, config, scans_data, tmp_path), recipe.build(config, scans_data, 0, CPU)
    datasets.losses(trial, 3)
    (patient,) = scans_data.manifest.splits["test"]
    image, truth = own_scans.scan(int(patient[-3:]))
    own_scans.save(tmp_path / "new/scan.nii.gz", image)
    medsweep("predict", folder, tmp_path / "new", "--out", tmp_path / "out")
    mask = nibabel.load(tmp_path / "out/scan_mask.nii.gz").get_fdata()
    dice = np.mean(
        [2 * ((mask == n) & (truth == n)).sum() / ((mask == n).sum() + (truth == n).sum()) for n in (7, 300)]
    )
    assert dice == pytest.approx(trial.score("test").metrics["scan_dice"], abs=1e-3) and dice > 0.9


def test_a_segmenter_whose_examples_are_scaled_in_another_way_is_refused(scans_data):
    def doubled(data, split):
        ids, images, masks = labelled_slices(data, split)
        return ids, 2 * images, masks

    with pytest.raises(InputError, match="as the shards hold them"):
        scan_recipe(doubled).build(Config(), scans_data, 0, CPU).score("validation")


class InWindows(nn.Conv2d):
    def __init__(self, config, shape):
        super().__init__(1, 1, 1)

    def forward(self, image):
        return super().forward(image) * (2 if image.shape[-1] > 9 else 1)


@pytest.mark.slow
@pytest.mark.parametrize(("network", "file"), [(datasets.network, "network.onnx"), (InWindows, "network.py")])
def test_a_model_of_examples_in_several_sizes_is_right_at_a_size_that_it_never_saw(tmp_path, network, file):
    parts = {"network": network, "examples": lambda data, split: datasets.Images(split, sides=(6, 7))}
    recipe, trial = datasets.recipe_with(**parts), datasets.trial_of(**parts)
    folder = ward.exported(recipe, datasets.Config(), trial.data, tmp_path)
    datasets.losses(trial, 3)
    images = torch.randn(3, 1, 20, 31)
    expected = trial.model.network.eval()(images).detach()
    np.testing.assert_allclose(ward.loaded(folder).predict(images.numpy()), expected, atol=1e-5)
    assert (folder / "artifacts" / file).exists()


@pytest.mark.slow
def test_a_model_holds_no_lock_file_and_pins_no_private_package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "uv.lock").write_text("version = 1\n")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "ours"\nversion = "1"\n')
    recipe, trial = datasets.recipe_with(), datasets.trial_of()
    folder = ward.exported(recipe, datasets.Config(), trial.data, tmp_path)
    assert not [*folder.rglob("uv.lock"), *folder.rglob("pyproject.toml")]

    for name, origin in (("lab_tools", {"url": "file:///lab"}), ("public_tools", None)):
        (about := tmp_path / f"{name}-1.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        origin and (about / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    inference = recipe.inference(trial)
    networks = write_networks(
        type(inference)(**vars(inference) | {"packages": ["lab_tools", "public_tools"]}), tmp_path
    )
    assert "public_tools" in networks.packages and "lab_tools" not in networks.packages
    assert networks.needs.endswith("not in its requirements: `lab_tools`.")
