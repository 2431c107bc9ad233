import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from ray import tune

from medsweep import Budget
from medsweep.space.assignments import parse_assignments
from medsweep.space.space import Space
from medsweep.tracking.content import parameters
from medsweep_models.dgpvae import Config
from sweeps.dgpvae_hirid import sweep


@given(st.integers(0, 2**31 - 1), st.integers(0, 10_000))
def test_each_channel_gets_a_scale_longest_first(seed, number):
    space = Space(Config, sweep.space)
    values = space.values(space.random_draw(np.random.default_rng([seed, number])))
    assert len(set(values["length_scales"])) == values["latent_dim"]
    assert values["length_scales"] == sorted(values["length_scales"], reverse=True)
    assert space.values(space.random_draw(np.random.default_rng([seed, number]))) == values


def test_set_fixes_the_scales_and_mlflow_gets_each_as_a_number():
    fixed = parse_assignments(Config, ["length_scales=20, 10", "beta=1"])
    assert fixed == {"length_scales": (20.0, 10.0), "beta": 1.0}
    assert Space(Config, {**sweep.space, **fixed}).swept == [
        name for name in Space(Config, sweep.space).swept if name not in ("beta", "length_scales")
    ]
    assert dict(parameters({"length_scales": [20.0, 10.0]})) == {"length_scale.0": "20.0", "length_scale.1": "10.0"}


def test_a_spaces_description_shows_its_sampler_and_no_address():
    def described(domain):
        return Space(Config, {"beta": domain}).describe()

    assert described(tune.uniform(1, 2)) == described(tune.uniform(1, 2)) != described(tune.loguniform(1, 2))


def test_rungs_triple_and_scale_with_the_steps():
    budget = Budget(trials=1, steps=32_400, first_rung=1_200)
    assert budget.rungs == [1_200, 3_600, 10_800, 32_400]
    assert budget.overridden(steps=100).rungs == [4, 12, 36, 100]
