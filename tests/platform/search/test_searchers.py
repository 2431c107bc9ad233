from functools import partial
from statistics import median

import numpy as np
import pytest
from ray import tune
from ray.tune.search import ConcurrencyLimiter, Repeater, Searcher
from ray.tune.search.optuna import OptunaSearch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel

from medsweep import PerChannel
from medsweep.driver.stages.check import check
from medsweep.journal.facts import Learnt
from medsweep.journal.state import SweepState
from medsweep.plan.identity import identify
from medsweep.plan.warm_start import lesson_of
from medsweep.search.searchers import SEARCHES
from medsweep.search.surrogate import Surrogate, fitted_kernel
from medsweep.search.tune_searcher import searcher_digest
from medsweep_datasets import InputError
from tests.searches import configs, plan_of, search, searched

PLANE = {"x": tune.uniform(0, 1), "y": tune.loguniform(0.01, 1)}


def bowl(config):
    return (config["x"] - 0.7) ** 2 + (np.log10(config["y"]) + 1.5) ** 2 / 4


def best_errors(data, error=bowl, lessons=(), **options):
    plans = (plan_of(data, PLANE, seed=seed, **options) for seed in range(5))
    return [min(map(error, configs(searched(plan, error, facts=[identify(plan), *lessons])))) for plan in plans]


@pytest.mark.parametrize("searcher", ["gp", "tpe"])
def test_a_model_learns_where_every_trial_but_a_few_is_pruned(icu_data, searcher):
    late = [configs(searched(plan_of(icu_data, PLANE, 60, name), bowl))[40:] for name in (searcher, "random")]
    assert median(map(bowl, late[0])) < median(map(bowl, late[1])) / 3


@pytest.mark.parametrize("searcher", ["gp", "tpe"])
def test_a_model_moves_all_of_a_varying_number_of_channels(icu_data, searcher):
    space = {"width": tune.choice([8, 32]), "scales": PerChannel(tune.uniform(0, 1), count="width")}
    drawn = configs(searched(plan_of(icu_data, space, 50, searcher), lambda config: np.mean(config["scales"])))
    assert all(one["scales"] == sorted(one["scales"])[::-1] and len(one["scales"]) == one["width"] for one in drawn)
    assert median(np.mean(one["scales"]) for one in drawn[35:]) < 0.3  # which 1 in 40 random draws of 8 would be


def test_an_earlier_sweep_of_another_space_helps_and_a_misleading_one_is_overcome(icu_data):
    def lesson(error):
        earlier = plan_of(icu_data, {"x": tune.uniform(-1, 2), "y": PLANE["y"], "width": tune.randint(1, 5)}, 60)
        return Learnt(**{**vars(lesson_of("earlier", searched(earlier, error), earlier.goal)), "winner": {}})

    assert median(best_errors(icu_data, lessons=[lesson(bowl)], trials=4)) < median(best_errors(icu_data, trials=4)) / 3
    assert max(best_errors(icu_data, lessons=[lesson(lambda config: -bowl(config))], trials=40)) < 0.01


def test_the_surrogate_equals_scikit_learns_regressor():
    rng = np.random.default_rng(0)
    features, asked, standings = rng.random((30, 3)), rng.random((9, 3)), rng.normal(size=30)
    kernel = fitted_kernel(features, standings)
    theirs = GaussianProcessRegressor(kernel.k1 + ConstantKernel(), alpha=kernel.k2.noise_level, optimizer=None)
    expected = theirs.fit(features, standings).predict(asked, return_std=True)
    assert np.allclose(Surrogate(features, standings, kernel).predict(asked), expected)


@pytest.mark.parametrize("searcher", [*SEARCHES, OptunaSearch(seed=0)])
def test_a_small_space_gives_each_valid_configuration_once_and_ends(icu_data, searcher):
    space = {"kind": tune.choice(["a", "odd"]), "width": tune.qrandint(1, 25, 3)}
    state = searched(plan_of(icu_data, space, 30, searcher), lambda config: config["width"])
    valid = [("a", width) for width in range(3, 25, 3)] + [("odd", width) for width in (3, 9, 15, 21)]
    assert sorted((config["kind"], config["width"]) for config in configs(state)) == valid
    assert state.is_exhausted and sum(trial.drawn.invalid for trial in state.search_trials) > 0


@pytest.mark.parametrize("searcher", [*SEARCHES, OptunaSearch(seed=0)])
def test_nested_settings_keep_their_fixed_parts(icu_data, searcher):
    space = {"optimiser": {"name": "sgd", "rate": tune.loguniform(1e-4, 0.1)}}
    space["pair"] = [tune.choice([1, 2]), 7, tune.choice([3, 4])]
    if isinstance(searcher, str):
        space["clip"] = tune.choice([None, tune.uniform(1, 2)])
    drawn = configs(searched(plan_of(icu_data, space, 30, searcher), lambda config: config["optimiser"]["rate"]))
    assert {config["optimiser"]["name"] for config in drawn} == {"sgd"}
    assert {tuple(config["pair"]) for config in drawn} == {(a, 7, b) for a in (1, 2) for b in (3, 4)}
    assert {config["clip"] and int(config["clip"]) for config in drawn} == {None, *[1] * ("clip" in space)}


@pytest.mark.parametrize("searcher", SEARCHES)
def test_a_grid_is_walked_in_order_beside_what_is_drawn(icu_data, searcher):
    state = searched(plan_of(icu_data, PLANE | {"width": tune.grid_search([5, 1, 3])}, 18, searcher), bowl)
    assert [config["width"] for config in configs(state)] == [5, 1, 3] * 6


def test_draws_follow_the_seed_and_the_space_and_leave_global_generators_alone(icu_data):
    def drawn(widths=(1, 2), **options):
        space = {"x": tune.sample_from(lambda: np.random.rand()), "y": PLANE["y"], "width": tune.choice(widths)}
        plan = plan_of(icu_data, space, 8, **options)
        found = configs(searched(plan))
        assert found[:2] == [plan.sample.config(0), plan.sample.config(1)]  # as --dry-run shows them
        return {config[name] for config in found for name in "xy"}

    before = np.random.get_state()[1].copy()
    first = drawn()
    assert (np.random.get_state()[1] == before).all()
    assert len(first) == 16 and first == drawn()
    assert not first & (drawn(seed=1) | drawn(widths=(1, 2, 4)) | drawn(warm_start=["other"]))


class Spy(Searcher):
    """Waits for its first three trials to end with a result, as `BayesOptSearch` does."""

    calls = []  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.asked = self.ended = 0

    def set_search_properties(self, metric, mode, config, **spec):
        return True

    def suggest(self, trial_id):
        if self.asked < 3 or self.ended >= 3:
            self.asked += 1
            return {"x": self.asked / 100, "y": 1}
        return None

    def on_trial_result(self, trial_id, result):
        self.calls.append(("result", result["error"], result["training_iteration"]))

    def on_trial_complete(self, trial_id, result=None, *, error=False):
        self.ended += result is not None
        self.calls.append(("end", result["error"], result["training_iteration"]))


def test_a_tune_searcher_hears_of_every_rung_and_of_a_pruned_trials_last_score(icu_data):
    state = searched(plan_of(icu_data, PLANE, 6, ConcurrencyLimiter(Spy(), 2)), lambda config: config["x"])
    assert len(state.trials) == 6
    first, second = [("result", 0.01, step) for step in (1, 3, 9)], [("result", 0.02, 1), ("end", 0.02, 1)]
    assert Spy.calls[:6] == [*first, ("end", 0.01, 9), *second]


def test_a_seeded_tune_searcher_resumes_to_the_same_draws(icu_data):
    def error(trial, step):
        return bowl(trial.drawn.config)

    space = PLANE | {"kind": tune.choice(["a", "odd"]), "width": tune.randint(1, 5)}
    plan = plan_of(icu_data, space, 20, OptunaSearch(seed=1))
    unbroken = search(plan, error)
    assert configs(SweepState(search(plan, error, unbroken[:-15]))) == configs(SweepState(unbroken))


def test_tune_searchers_with_other_points_are_other_sweeps(icu_data):
    points = ([{"x": x, "y": 0.1}] for x in (0.1, 0.2, 0.1))
    plans = [plan_of(icu_data, PLANE, 1, OptunaSearch(points_to_evaluate=one)) for one in points]
    first, other, same = (identify(plan) for plan in plans)
    assert first.name == same.name != other.name
    assert configs(searched(plans[1]))[0]["x"] == 0.2


def test_a_tune_searchers_seed_counts_wherever_it_keeps_it():
    def holding(generator):
        searcher = Spy()
        searcher.inner = partial(print, generator=generator)
        return searcher_digest(searcher)

    for kind in (np.random.default_rng, np.random.RandomState):
        assert holding(kind(1)) == holding(kind(1)) != holding(kind(2)) != holding(kind()) == holding(kind())


def test_a_tune_searcher_that_gives_nothing_while_no_trial_runs_does_not_end_the_sweep(icu_data):
    class Stuck(Spy):
        def suggest(self, trial_id):
            return None

    assert len(searched(plan_of(icu_data, PLANE, 5, Stuck())).trials) == 5


def test_the_model_keeps_away_from_what_is_not_valid(icu_data):
    space = {"kind": tune.choice(["a", "odd"]), "width": tune.choice([1, 2]), **PLANE}
    state = searched(plan_of(icu_data, space, 30), bowl)
    assert sum(trial.drawn.invalid for trial in state.search_trials[8:]) == 0


class TuneBOHB(Searcher):
    """The real one needs ConfigSpace."""


@pytest.mark.parametrize(
    ("searcher", "space", "options", "message"),
    [
        (Repeater(OptunaSearch(), 2), PLANE, {}, "Repeater cannot drive a sweep"),
        (ConcurrencyLimiter(TuneBOHB(), 2), PLANE, {}, "TuneBOHB cannot drive a sweep"),
        (OptunaSearch(metric=["error", "size"], mode=["min", "min"]), PLANE, {}, "OptunaSearch was made for"),
        (OptunaSearch(), {"clip": tune.choice([None, tune.uniform(1, 2)])}, {}, "a choice that holds a domain"),
        (OptunaSearch(), PLANE, {"scheduler": "promotion"}, "needs --scheduler stopping"),
        (None, {"optimiser": {"nmae": "sgd", "rate": PLANE["y"]}}, {}, "Unknown setting 'nmae'. Did you mean name"),
        (None, {"kind": "odd", "width": tune.choice([2, 4])}, {}, "needs an odd width. It was drawn with width="),
    ],
)
def test_what_cannot_work_is_refused_before_training(icu_data, searcher, space, options, message):
    with pytest.raises(InputError, match=message):
        check(plan_of(icu_data, space, 5, searcher, **options))
