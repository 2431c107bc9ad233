import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ray import tune
from scipy import stats

from medsweep import PerChannel, When
from medsweep.space.assignments import parse_assignments
from medsweep.space.description import describe
from medsweep.space.space import Space
from medsweep.space.text import as_code
from tests.searches import Config

DOMAINS = [
    *(domain(1, 8) for domain in (tune.uniform, tune.loguniform, tune.randint, tune.lograndint, tune.randn)),
    *(domain(0.5, 4, 0.5) for domain in (tune.quniform, tune.qloguniform, tune.qrandn)),
    *(domain(2, 20, step) for domain in (tune.qrandint, tune.qlograndint) for step in (1, 3)),
    tune.choice([8, 1, 4]),
]
NESTED = {
    "kind": tune.choice(["a", "b"]),
    "width": tune.choice([3, 5]),
    "clip": When(tune.choice([None, tune.uniform(1, 2)]), kind="b"),
    "pair": [tune.randint(0, 3), 7],
    "optimiser": {"name": "sgd", "rate": tune.loguniform(1e-4, 0.1)},
    "scales": PerChannel(tune.loguniform(1, 40), count="width"),
}


@pytest.mark.parametrize("domain", DOMAINS, ids=lambda domain: as_code(describe(domain)))
def test_a_random_draw_has_tunes_own_distribution_and_is_found_again(domain):
    space, rng = Space(Config, {"x": domain}), np.random.default_rng(0)
    ours, tunes = [space.random_draw(rng)["x"] for _ in range(3000)], domain.sample(size=3000, random_state=1)
    assert stats.ks_2samp(ours, tunes, method="asymp").pvalue > 0.001
    assert type(ours[0]) is type(domain.sample())
    if listed := [space.draw_at(point, rng)["x"] for point in space.cube.every_point(100)]:
        assert sorted(listed) == sorted(set(tunes))
    for value in ours[:50]:
        assert space.draw_at(space.cube.point_of({"x": value}), rng)["x"] == pytest.approx(value)
        assert space.values_like({"x": value}) == {"x": value}
    assert space.values_like({"x": "other"}) is None


@given(st.integers(0, 999))
def test_a_point_and_its_configuration_have_the_same_features(seed):
    space, rng = Space(Config, NESTED), np.random.default_rng(seed)
    point = rng.random(len(space.cube.axes))
    values = describe(space.values(space.draw_at(point, rng)))
    assert np.allclose(*space.cube.features(np.array([point, space.cube.point_of(values)])))
    assert space.values_like(values) == values
    for outside in ({"scales": [41, *values["scales"][1:]]}, {"scales": [2]}, {"pair": [3, 7]}, {"width": 4}):
        assert space.values_like(values | outside) is None


@pytest.mark.parametrize("entry", [*DOMAINS, *NESTED.values(), tune.grid_search([1, 2])])
def test_set_takes_any_entry_as_the_report_writes_it(entry):
    assert describe(parse_assignments(Config, [f"x={as_code(describe(entry))}"])) == describe({"x": entry})
