import pytest
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from tests import tiny


def test_a_sweeps_trainable_runs_under_tuner_with_asha(shared_ray, home, hirid_folder, icu_data, tmp_path):
    results = tune.Tuner(
        tiny.SWEEP.trainable(data=str(hirid_folder)),
        param_space={"rate": tune.grid_search([0.1, 0.05, 1e-5])},
        tune_config=tune.TuneConfig(
            metric="error", mode="min", scheduler=ASHAScheduler(max_t=9), max_concurrent_trials=1, reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=str(tmp_path / "tune"), verbose=0),
    ).fit()

    assert results.num_errors == 0
    by_rate = {result.config["rate"]: result.metrics for result in results}
    assert (by_rate[0.1]["step"], by_rate[1e-5]["step"]) == (27, 3)
    plain = tiny.TinyTrial(tiny.Config(rate=0.1), icu_data, 0, "cpu")
    for _ in range(27):
        plain.step()
    assert by_rate[0.1]["error"] == pytest.approx(plain.score("validation").metrics["error"])
