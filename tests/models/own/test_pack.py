from dataclasses import replace

import pytest
import torch

from medsweep_models.own import pack as packs
from tests.models.own.networks import RECIPE, Config

CPU = torch.device("cpu")
VARIED = {"learning_rate": 0.03, "weight_decay": 0.5, "dropout": 0.4, "noise": 0.3, "penalty": 0.1}


def packed(data, trials):
    pack = RECIPE.packing.build(Config(), data, CPU, True)
    for key, (config, seed) in trials.items():
        pack.add(key, config, seed, None)
    return pack


@pytest.fixture
def stack_sizes(monkeypatch):
    """Of the stacks that have trained."""
    sizes, train = [], packs.Alike.train
    monkeypatch.setattr(packs.Alike, "train", lambda *given: sizes.append(len(found := train(*given))) or found)
    return sizes


@pytest.mark.parametrize(
    ("twist", "stacks"),
    [
        ("none", [4, 1]),
        ("batch norm", [4, 1]),
        ("math", [2, 1, 1, 1]),
        ("closure", [1, 1, 1, 1, 1]),
        ("branch", []),
        ("randn", []),
    ],
)
def test_packed_trials_train_as_plain_ones_do(icu_data, stack_sizes, twist, stacks):
    first = Config(twist=twist)
    configs = [first, replace(first, learning_rate=0.02), replace(first, dropout=0.0), replace(first, **VARIED)]
    trials = {str(seed): (config, seed) for seed, config in enumerate([*configs, replace(first, widths=(4,))])}
    pack = packed(icu_data, trials)
    before = pack.train(3)
    assert stack_sizes == stacks
    after = pack.train(4)

    for key, (config, seed) in trials.items():
        plain = RECIPE.build(config, icu_data, seed, CPU)
        assert (RECIPE.packing.obstacle(plain) is None) == bool(stacks)
        steps = [plain.step() for _ in range(7)]
        for term in ("loss", "error"):
            found = torch.cat([before[key][term], after[key][term]])
            torch.testing.assert_close(found, torch.stack([terms[term] for terms in steps]))
        torch.testing.assert_close(pack.state(key), plain.state())
        assert pack.score([key], "validation")[0].metrics == pytest.approx(plain.score("validation").metrics, 1e-5)


def test_a_trial_does_not_depend_on_its_slot_or_neighbours_or_on_being_moved(icu_data):
    ours = (Config(**VARIED), 1)
    alone = packed(icu_data, {"ours": ours})
    expected = alone.train(10)["ours"]["loss"]

    crowd = packed(icu_data, {"diverges": (Config(learning_rate=1e30), 2), "other": (Config(), 3), "ours": ours})
    first = crowd.train(4)
    assert not first["diverges"]["loss"].isfinite().all()
    another = packed(icu_data, {"late": (Config(), 4)})
    another.add("ours", *ours, crowd.state("ours"))
    found = torch.cat([first["ours"]["loss"], another.train(6)["ours"]["loss"]])
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    torch.testing.assert_close(another.state("ours"), alone.state("ours"), rtol=0, atol=0)
