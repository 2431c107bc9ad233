import re
import traceback

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import r2_score
from torch import nn

from medsweep.storage.failures import for_log
from medsweep_datasets import InputError
from medsweep_models import Objective
from medsweep_models.own.noise import KeyedNoise
from tests.models.own.networks import RECIPE, Config, Network, examples, loss, recipe_with

CPU = torch.device("cpu")


def test_a_trial_is_an_ordinary_training_loop(icu_data):
    batches = []

    def recorded(network, config, *batch):
        batches.append(batch)
        return loss(network, config, *batch)

    config = Config(weight_decay=0.1, dropout=0.0, noise=0.0)
    trial = recipe_with(loss=recorded).build(config, icu_data, 0, CPU)
    network = Network(config, (17,))
    network.load_state_dict(trial.model.network.state_dict())
    optimiser = torch.optim.AdamW(network.parameters(), config.learning_rate, weight_decay=config.weight_decay)
    for _ in range(5):
        found = trial.step()["loss"]
        expected = loss(network, config, *batches[-1])["loss"]
        optimiser.zero_grad()
        expected.backward()
        optimiser.step()
        torch.testing.assert_close(found, expected.detach())
    assert len({rows.sum().item() for rows, _ in batches}) == 5


def test_keyed_noise_has_the_right_distributions_and_never_repeats():
    ones = torch.ones(100, 200)
    with KeyedNoise(torch.tensor(7)):
        uniform, again, normal = torch.rand_like(ones), torch.rand_like(ones), torch.randn_like(ones)
        dropped, evaluated = nn.Dropout(0.25)(ones), nn.Dropout(0.25).eval()(ones)
    assert stats.kstest(uniform.flatten(), "uniform").pvalue > 0.01
    assert stats.kstest(normal.flatten(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(uniform.flatten(), again.flatten())[0, 1]) < 0.03
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert evaluated.equal(ones)


def test_scores_are_averaged_by_patient_or_taken_as_they_are(icu_data):
    def score(predicted, target):
        return {"error": (predicted - target).abs(), "r2": r2_score(target, predicted)}

    trial = recipe_with(score=score).build(Config(), icu_data, 0, CPU)
    found, (ids, rows, target) = trial.score("validation"), examples(icu_data, "validation")
    predicted = trial.model.network.eval()(torch.tensor(rows)).detach().numpy()
    expected = dict(zip(ids, np.abs(predicted - target).reshape(2, -1).mean(0), strict=False))
    assert dict(zip(found.patients, found.per_patient["error"].tolist(), strict=True)) == pytest.approx(expected, 1e-5)
    assert found.metrics == pytest.approx(
        {"error": np.mean([*expected.values()]), "r2": r2_score(target, predicted)}, 1e-5
    )


def test_a_network_that_gives_nan_has_no_score(icu_data):
    trial = RECIPE.build(Config(), icu_data, 0, CPU)
    nn.init.constant_(trial.model.network.head.bias, torch.nan)
    assert np.isnan(trial.score("validation").metrics["error"])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"examples": lambda data, split: examples(data, "train")}, "gave for the validation split are not in that"),
        ({"examples": lambda data, split: (["1"], np.zeros((2, 17)))}, "it gave 1, 2 rows"),
        ({"loss": lambda network, config, rows, target: network(rows)}, "a tensor of one number"),
        ({"score": lambda predicted, target: predicted[:, None] - target}, "one for each of the"),
        ({"score": lambda predicted, target: {"mae": 1.0}}, "gave mae, and not the objective error"),
        ({"objective": Objective("e", "min", lambda patients: patients["e"].mean())}, "a tensor of .resamples,."),
        ({"raw_units": True}, r"must take windows of \(N, steps, variables\). This one takes \(N, 17\)"),
    ],
)
def test_mistakes_are_named(icu_data, mistake, message):
    recipe = recipe_with(**mistake)
    with pytest.raises(InputError, match=message):
        trial = recipe.build(Config(), icu_data, 0, CPU)
        trial.step(), trial.score("validation"), recipe.inference(trial)


def test_the_text_of_a_statistics_error_is_stored_and_kept_out_of_the_log(icu_data):
    recipe = recipe_with(objective=Objective("e", "min", lambda patients: patients["x"]))
    with pytest.raises(InputError) as raised:
        recipe.build(Config(), icu_data, 0, CPU).score("validation")
    stored = "".join(traceback.format_exception(raised.value))
    assert "KeyError: 'x'" in stored
    assert re.fullmatch(r"The statistic .* keys \['e'\].* It raised KeyError\.", for_log(stored, "name"))


def test_a_direction_is_max_or_min():
    with pytest.raises(InputError, match="not 'maximize'"):
        Objective("r2", "maximize")
