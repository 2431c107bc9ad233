"""Sweeps that start from a registered model."""

from pathlib import Path

import numpy as np
import pytest
import torch

from medsweep import Budget, Sweep
from medsweep.driver.pretrained import plan_of
from medsweep.plan.identity import identity_of
from medsweep.plan.options import Invocation, Options
from medsweep.storage.manifests import save_manifest
from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.horizon import cohort_at
from medsweep_datasets.icu.preprocessing import Variable
from medsweep_datasets.icu.table.prepare import prepare
from medsweep_models import dgpvae, sdtnet, vae
from medsweep_models.own import labelled_slices
from tests import ward
from tests.models.own import datasets, networks
from tests.platform.export import test_own_networks as own

pytestmark = pytest.mark.slow

HOURS = own.HOURS
SMALL = {"batch_size": 8, "conv_channels": 8, "encoder_widths": (16,), "decoder_widths": (8,), "latent_dim": 4}
SEES_ALL = dgpvae.Config(**SMALL, sees_mask=True, sees_static=True)


def keeping(config, shape, pretrained):
    return pretrained.network()


def planned(model, data, recipe=None):
    recipe = recipe or networks.recipe_with(network=keeping)
    sweep = Sweep(recipe, data and "table", {}, {"full": Budget(1, 1, 1)}, pretrained=model)
    return plan_of(sweep, Options(data=data), Invocation())


def given_to(plan):
    return plan.recipe.build.keywords["pretrained"]


def hospital(folder, seed, first_id=0, change=lambda rows: rows, **options):
    rows = ward.rows(120, HOURS, seed).round(3)
    number = rows["stay"].str[1:].astype(int)
    rows = rows.assign(stay=number + first_id, age=30 + 10 * seed + number % 41, y=1 * (number % (2 + seed) == 0))
    rows[ward.NAMES[1:]] = rows[ward.NAMES[1:]].mask(np.random.default_rng(seed).random((len(rows), 3)) < 0.3)
    folder.mkdir()
    (rows := change(rows)).to_csv(folder / "rows.csv", index=False)
    prepare(folder / "rows.csv", folder / "shards", stay="stay", time="minute", label="y", inputs=["age"], **options)
    return rows, Shards(folder / "shards")


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    _, data = hospital(folder / "first", 0)
    return ward.exported(dgpvae.RECIPE, SEES_ALL, data, folder), data


def assert_gives_the_models_rows(folder, rows, data, steps=slice(None)):
    pretrained = given_to(planned(folder, data))
    cohort = cohort_at(pretrained.preprocessed(data), "test", HOURS)
    latents = ward.loaded(folder).predict(rows.astype({"stay": str})).set_index("stay").drop(columns="minute")
    expected = np.stack([latents.loc[stay] for stay in cohort.ids])[:, steps]
    inputs = torch.from_numpy(cohort.inputs)
    np.testing.assert_allclose(pretrained.network()(inputs).detach().reshape(expected.shape), expected, atol=1e-4)
    assert not np.allclose(
        pretrained.network(weights=False)(inputs).detach().reshape(expected.shape), expected, atol=0.01
    )
    return pretrained


def test_the_recipe_gets_the_models_network_and_scaling_on_a_hospital_that_lacks_a_variable(parent, tmp_path, home):
    rows, data = hospital(
        tmp_path / "new", 1, 1000, lambda rows: rows.drop(columns="Glucose").assign(MAP=rows["MAP"] + 9)
    )
    pretrained = assert_gives_the_models_rows(parent[0], rows.drop(columns="y").assign(Glucose=np.nan), data)
    assert pretrained.notes == ["table lacks Glucose, which it takes as unknown."]


def test_a_models_logarithms_ranges_and_order_are_taken_over(tmp_path, home):
    variables = (Variable("Temp", "", 36.2, 45), Variable("MAP", ""), Variable("Glucose", "", 0, 900, "log"))
    died = {f"S{stay}": stay % 2 == 0 for stay in range(60)}
    first = ward.shards(tmp_path, ward.rows(60), died, variables=variables)
    folder = ward.exported(vae.ICU_RECIPE, vae.ICU_RECIPE.config(latent_dim=2), first, tmp_path)
    rows, data = hospital(tmp_path / "new", 1, change=lambda rows: rows.drop(columns="Creatinine"))
    assert (rows["Temp"] < 36.2).any()
    assert_gives_the_models_rows(folder, rows.drop(columns=["y", "age"]), data)


def test_a_users_own_model_can_be_fine_tuned(parent, tmp_path, home):
    folder = ward.exported(own.stay_recipe(), own.Config(), parent[1], tmp_path)
    rows, data = hospital(tmp_path / "new", 1, 1000)
    assert_gives_the_models_rows(folder, rows.drop(columns="y"), data, steps=-1)


def test_a_segmenter_gives_its_logits_and_refuses_other_pixels(scans_data, tmp_path, home, cardiac_data):
    config = sdtnet.SDNetConfig(base_width=2, batch_size=2, cycle_steps=4)
    folder = ward.exported(sdtnet.SDNET_RECIPE, config, scans_data, tmp_path)
    images = torch.from_numpy(labelled_slices(scans_data, "test")[1]).float()
    served = ward.loaded(folder).unwrap_python_model().wrapper._network(images[:, 0].numpy())
    found = given_to(planned(folder, scans_data)).network().eval()(images).softmax(1).detach()
    np.testing.assert_allclose(found, served, atol=1e-4)
    with pytest.raises(InputError, match=r"The pretrained model takes pixels of 0.5 mm"):
        planned(folder, cardiac_data)


def test_other_units_are_refused(parent, tmp_path, home):
    _, data = hospital(tmp_path / "new", 1, 1000, lambda rows: rows.assign(Temp=1.8 * rows["Temp"] + 32))
    with pytest.raises(InputError, match=r"does not suit the pretrained model: .* Temp is far above"):
        cohort_at(given_to(planned(parent[0], data)).preprocessed(data), "train", HOURS)


def test_test_patients_whom_the_model_has_seen_are_refused_with_a_split_that_works(parent, tmp_path, home):
    folder, first = parent
    renumbered = {"first_id": 5000, "change": lambda rows: rows.assign(y=1 * (rows["stay"] % 5 < 2))}
    _, data = hospital(tmp_path / "same", 0, **renumbered)
    assert "NOT checked" in planned(folder, data).parent_notes[0]
    save_manifest(first.manifest)
    with pytest.raises(InputError, match=r"trained on or was chosen by \d+ of the 18 test stays") as raised:
        planned(folder, data)
    _, fair = hospital(tmp_path / "fair", 0, **renumbered, split_file=Path(str(raised.value).rpartition(" ")[2]))
    assert planned(folder, fair).parent_notes == ["None of these test stays trained or chose it."]
    assert {int(id) - 5000 for id in fair.manifest.splits["test"]} == {*map(int, first.manifest.splits["test"])}


class Branching(torch.nn.Module):
    """ONNX cannot express it, so its model must hold its parent's source too."""

    def __init__(self, config, shape, pretrained):
        super().__init__()
        self.first = pretrained.network()

    def forward(self, image):
        return self.first(image) * (1 if image.max() < 100 else 2)


def test_a_model_without_shards_is_checked_by_ids_and_its_child_loads_without_it(tmp_path, home):
    first = datasets.trial_of()
    folder = ward.exported(datasets.recipe_with(), datasets.Config(), first.data, tmp_path / "parent")
    save_manifest(first.data.manifest)
    plan = planned(folder, None, datasets.recipe_with(network=Branching))
    child = ward.exported(plan.recipe, datasets.Config(), plan.data, tmp_path / "child")
    assert "medsweep" not in (child / "artifacts/network.py").read_text()
    assert identity_of(plan)["pretrained"].startswith("an unregistered model (")

    swapped = {"train": "test", "validation": "validation", "test": "train"}
    with pytest.raises(InputError, match="10 of the 10 test patients"):
        planned(folder, None, datasets.recipe_with(network=keeping, examples=lambda _, s: datasets.Images(swapped[s])))


def test_a_recipe_and_its_sweep_must_agree_on_a_pretrained_model(parent, home):
    with pytest.raises(InputError, match="would ignore the pretrained model"):
        planned(*parent, dgpvae.RECIPE)
    with pytest.raises(InputError, match="give Sweep pretrained=MODEL"):
        planned(None, parent[1])
