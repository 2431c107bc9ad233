"""A user's module, from its preflight to the registry."""

import json
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import pytest
from ray import tune

from medsweep import Budget, Sweep, When
from medsweep.cli.model_commands import predict
from medsweep.driver.dry_run import dry_run
from medsweep.driver.stages.preflight import preflight
from medsweep.errors import SweepError
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.space.configs import make_config
from medsweep.storage.layout import open_folder
from medsweep.workers.devices import Placement
from medsweep.workers.worker import WorkerContext
from medsweep_datasets import InputError
from tests.models.own import networks
from tests.standalone import run_standalone


@pytest.mark.slow
def test_a_module_that_neither_packs_nor_exports_is_reported_first_and_still_registered(
    run_sweep, home, icu_data, tmp_path, request
):
    space = {
        "twist": "branch",
        "widths": tune.grid_search([(4,), (8,)]),
        "noise": When(tune.uniform(0, 1), widths=(8,)),
    }
    sweep = Sweep(networks.RECIPE, "hirid", space, {"full": Budget(trials=4, steps=6, first_rung=2)})
    before_training, _ = run_sweep("--name", "s", sweep=sweep).split("Searching", 1)
    assert "own cannot be vectorised, so its trials train one by one" in before_training
    assert "ONNX cannot express this network" in before_training

    status, runs = home.status("s"), home.runs("s")
    has_noise = ["noise" in runs[trial["run_id"]].data.params for trial in status["trials"]]
    assert has_noise == [False, True, True, True]  # without noise, there is only one configuration
    version = home.client.get_model_version_by_alias("own-hirid-simulated", "champion")
    assert "That needs `mlflow`, `numpy`, `pandas`, `safetensors`, `torch`." in version.description
    folder = Path(mlflow.artifacts.download_artifacts(version.source))
    assert not [file for file in folder.rglob("*") if file.suffix in (".pkl", ".pt", ".pt2") or file.name == "code"]

    _, rows, target = networks.examples(icu_data, "test")
    np.save(tmp_path / "rows.npy", rows)
    code = f"import mlflow, numpy; model = mlflow.pyfunc.load_model({str(folder)!r})\n"
    code += "print(model.predict(numpy.load('rows.npy')).tolist())"
    predicted = json.loads(run_standalone(code, folder, tmp_path))
    assert np.abs(predicted - target).mean() == pytest.approx(status["winner"]["test"])
    request.addfinalizer(lambda: mlflow.set_tracking_uri(None))  # loading a model sets it for the whole process
    with pytest.raises(InputError, match="takes arrays, and no files"):
        predict(version.source, [tmp_path / "rows.npy"], tmp_path / "out")


def test_a_dry_run_names_what_a_pack_raised(icu_data, home):
    recipe = replace(networks.recipe_with(score=lambda predicted, target: 1 / 0), rehearse=False)
    sweep = Sweep(recipe, "hirid", {"noise": tune.uniform(0, 1)}, {"full": Budget(trials=3, steps=6, first_rung=2)})
    with pytest.raises(SweepError, match=r"(?s)cannot train.*ZeroDivisionError"):
        dry_run(make_plan(sweep, Options(data=icu_data)))


def test_a_bare_list_in_a_space_gets_a_hint():
    with pytest.raises(InputError, match=r"twist: .* write tune.choice"):
        make_config(networks.Config, {"twist": ["none", "math"]})


def test_a_module_that_can_be_registered_in_no_way_is_refused(icu_data, tmp_path):
    recipe = networks.recipe_with(network=lambda config, shape: networks.Network(config, shape))
    context = WorkerContext(recipe, icu_data, recipe.objectives[0], open_folder(tmp_path), "cpu", Placement(1))
    assert preflight(context, {"own": networks.Config()}) == []
    with pytest.raises(InputError, match="Define it and its config at the top level of a file"):
        preflight(context, {"own": networks.Config(twist="branch")})
