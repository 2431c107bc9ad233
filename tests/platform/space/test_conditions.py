from dataclasses import dataclass, replace

import pytest
from ray import tune

from medsweep import Budget, PerChannel, Sweep, When
from medsweep.plan.build import make_plan
from medsweep.plan.options import Options
from medsweep.search.searchers import SEARCHES
from medsweep.space.configs import config_values
from medsweep.space.description import describe
from medsweep.space.space import Space
from medsweep.space.text import as_code
from medsweep_datasets import InputError
from tests.searches import RECIPE, searched


@dataclass(frozen=True)
class Config:
    kind: str = "linear"
    depth: int = 1
    skip: float = 0.0
    gated: bool = False
    scales: tuple[float, ...] = ()


SPACE = {
    "kind": tune.choice(["linear", "conv", "mlp"]),
    "depth": When(tune.randint(1, 4), kind=["conv", "mlp"]),
    "skip": When(tune.loguniform(0.1, 1), depth=[1, 3]),
    "gated": When(True, kind="conv", depth=2),
    "scales": When(PerChannel(tune.uniform(1, 2), count="depth"), kind="mlp"),
}


@pytest.mark.parametrize("search", SEARCHES)
def test_a_setting_is_drawn_exactly_where_it_applies(icu_data, search):
    sweep = Sweep(replace(RECIPE, config=Config), "hirid", SPACE, {"full": Budget(60, 3, 1)}, search)
    state = searched(
        make_plan(sweep, Options(data=icu_data)), lambda config: -config["skip"] - (config["kind"] == "conv")
    )
    assert {name for trial in state.search_trials for name in trial.settings} == SPACE.keys()
    for trial in state.search_trials:
        kind, depth = trial.settings["kind"], trial.settings.get("depth")
        expected = {"kind": True, "depth": kind != "linear", "skip": depth in (1, 3), "scales": kind == "mlp"}
        expected["gated"] = (kind, depth) == ("conv", 2)
        assert trial.settings.keys() == {name for name, applies in expected.items() if applies}
        assert trial.drawn.config == config_values(Config()) | trial.settings
        assert len(trial.drawn.config["scales"]) == (depth if kind == "mlp" else 0)


@pytest.mark.parametrize(
    ("fixed", "swept", "conditional"),
    [
        ({"kind": "linear"}, [], []),
        ({"kind": "conv"}, ["depth", "skip", "gated"], ["skip", "gated"]),
        ({"depth": 3}, ["kind", "skip", "scales"], ["scales"]),
    ],
)
def test_set_settles_the_conditions_on_it(fixed, swept, conditional):
    space = Space(Config, SPACE | fixed)
    assert (space.swept, space.conditional, space.fixed) == (swept, conditional, fixed)


def test_a_description_shows_the_conditions():
    described = Space(Config, SPACE).describe()
    written = {name: eval(as_code(entry)) for name, entry in described.items()}
    assert describe(written) == described
    assert Space(Config, SPACE | {"gated": When(True, kind="mlp", depth=2)}).describe() != described


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"skip": When(0.5, kinds="conv")}, "Did you mean kind?"),
        ({"skip": When(0.5, kind="cnn")}, "when kind is 'cnn', which is not one of its choices"),
        ({"gated": When(True, skip=0.5)}, "when skip is 0.5, which is not one of its choices"),
        ({"kind": When(SPACE["kind"], depth=1)}, "depth must come before it"),
    ],
)
def test_conditions_that_make_no_sense_are_refused(entries, message):
    with pytest.raises(InputError, match=message):
        Space(Config, SPACE | entries)
