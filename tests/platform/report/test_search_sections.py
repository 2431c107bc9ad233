"""What a report says of a search whose truth is known."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from ray import tune
from scipy import stats

from medsweep import PerChannel, When
from medsweep.journal.facts import Chosen
from medsweep.journal.status import read_state
from medsweep.pages.blocks import Chart, Code, Finding, Table
from medsweep.report.build import report_page
from medsweep.report.rows import result_notes
from medsweep.report.search_notes import why_more_steps
from medsweep.space.description import describe
from tests.journals import write_sweep

SPACE = {
    "rate": tune.loguniform(1e-4, 1),
    "dropout": tune.uniform(0, 0.5),
    "width": tune.choice([4, 8, 16]),
    "kind": tune.choice(["a", "b"]),
    "scales": PerChannel(tune.loguniform(1, 40), count="width"),
}


def noise(config, step, random):
    return random.normal()


def report(score, trials=54, seed=0, space=SPACE):
    name = f"s{seed}"
    write_sweep(name, space, score, trials, seed)
    blocks = [block for section in report_page(read_state(name)).sections.values() for block in section]
    findings = " ".join(block.text for block in blocks if isinstance(block, Finding))
    tables = {block.name: {row[0]: row[1:] for row in block.rows} for block in blocks if isinstance(block, Table)}
    code = next(block.text for block in blocks if isinstance(block, Code) and block.text.startswith("{"))
    return findings, tables, describe(eval(code, {"tune": tune, "PerChannel": PerChannel, "When": When}))


@pytest.mark.parametrize(
    ("name", "effect"),
    [
        ("rate", lambda rate: -abs(np.log10(rate) + 2)),
        ("kind", lambda kind: kind == "b"),
        ("scales", lambda scales: np.log(np.median(scales))),
    ],
)
def test_the_one_parameter_that_matters_is_named(home, name, effect):
    findings, tables, _ = report(lambda config, step, random: effect(config[name]) + random.normal(0, 0.05))
    assert f"Mattered by more than chance: {name}." in findings
    assert next(iter(tables["importances"])) == name


def test_the_next_space_keeps_what_this_one_fixed(home):
    assert report(noise, 9, space={**SPACE, "depth": 3})[2]["depth"] == 3


def test_noise_seldom_names_a_parameter_or_a_predictive_rung(home):
    findings = [report(noise, seed=seed)[0] for seed in range(40)]
    assert sum("No parameter's effect is more than chance" in text for text in findings) >= 35
    assert sum("The order at step 10" in text and "predicts the next" not in text for text in findings) >= 33


def test_the_savings_and_the_rungs_agreement_are_those_of_the_journal(home):
    findings, tables, _ = report(lambda config, step, random: config["dropout"] + random.normal(0, 0.02))
    assert "48 of 54 trials were stopped early, which saved 3,600 of 4,860 steps (74%)" in findings
    assert [row[:2] for row in tables["rungs"].values()] == [[54, 36], [18, 12], [6, 0]]
    both = [[r.metrics["score"] for r in t.reports[:2]] for t in read_state("s0").search_trials if t.step > 10]
    assert tables["rungs"][10][2] == pytest.approx(stats.spearmanr(both).statistic)
    assert "step 10" in findings.partition("predicts the next")[0]
    assert tables["record"]["device hours"][0].startswith(f"{(54 * 10 + 18 * 20 + 6 * 60) / 3600:.3g},")


@pytest.mark.parametrize(
    ("domain", "sign", "expected"),
    [
        (tune.loguniform(1e-4, 1), 1, tune.loguniform(1e-2, 100)),
        (tune.uniform(1, 5), -1, tune.uniform(0, 4)),
        (tune.uniform(0, 1), -1, tune.uniform(0, 1)),
        (tune.randint(2, 7), 1, tune.randint(4, 9)),
        (tune.randint(1, 9), -1, tune.randint(1, 9)),
        (tune.quniform(0.1, 0.5, 0.1), 1, tune.quniform(0.3, 0.7, 0.1)),
        (tune.choice([4, 8, 16]), 1, tune.choice([4, 8, 16, 32])),
        (tune.choice([4, 8, 16]), -1, tune.choice([2, 4, 8, 16])),
        (tune.choice([1, 2, 4]), -1, tune.choice([1, 2, 4])),
    ],
)
def test_a_winner_at_an_edge_moves_the_range_that_way(home, domain, sign, expected):
    findings, _, space = report(lambda config, step, random: sign * config["x"], space={"x": domain})
    assert f"an edge of: x ({'upper' if sign > 0 else 'lower'})" in findings
    assert space == describe({"x": expected})


def test_the_next_space_still_holds_every_channel_of_the_winner(home):
    space = {"scales": PerChannel(tune.uniform(1, 5), count="width")}
    findings, _, after = report(lambda config, step, random: np.median(config["scales"]), 400, space=space)
    assert "an edge of: scales (upper)" in findings
    assert after["scales"]["domain"] == describe(tune.uniform(1, 7))


def test_a_range_narrows_around_a_peak_inside_it(home):
    space = {"rate": SPACE["rate"], "kind": SPACE["kind"], "two": tune.randint(1, 3), "normal": tune.randn(0, 1)}
    findings, _, after = report(lambda config, step, random: -abs(np.log10(config["rate"]) + 2), space=space)
    assert "at no edge" in findings
    assert 5e-4 < after["rate"]["lower"] < 1e-2 < after["rate"]["upper"] < 0.2
    assert {**after, "rate": None} == describe({**space, "rate": None})


@pytest.mark.parametrize("best_kind", ["a", "b"])
def test_a_conditional_parameter_is_judged_where_it_applies(home, best_kind):
    def score(config, step, random):
        return 2 * (config["kind"] == best_kind) + (config["x"] if config["kind"] == "b" else 3 - config["x"])

    space = {"kind": SPACE["kind"], "x": When(tune.uniform(1, 2), kind="b"), "never": When(SPACE["rate"], kind="c")}
    findings, tables, after = report(score, space=space)
    assert tables["importances"]["x"][0] > 0.8
    assert ("an edge of: x (upper)" in findings) == (best_kind == "b")
    assert after["x"]["conditions"] == {"kind": ["b"]} and after["kind"]["categories"] == ["a", "b"]
    assert all((row[-2] == "") == (row[-3] == "a") for row in tables["trials"].values())
    for section in report_page(read_state("s0")).sections.values():
        for chart in (block for block in section if isinstance(block, Chart)):
            chart.draw(Figure(layout="constrained"))


def test_a_long_list_of_numbers_is_tested_as_a_range(home):
    space = {"x": tune.choice(np.linspace(0, 1, 5000).tolist())}
    assert "Mattered by more than chance: x." in report(lambda config, step, random: config["x"], space=space)[0]


@pytest.mark.parametrize(("gain", "is_advised"), [(0.1, True), (0, False), (-0.1, False)])
def test_more_steps_are_advised_only_while_the_best_curves_rise(home, gain, is_advised):
    findings = report(lambda config, step, random: config["dropout"] + gain * np.log(step))[0]
    assert ("still improving, by 0.11 from step 30 to 90, so try more steps" in findings) == is_advised


@pytest.mark.parametrize(("untrained", "peak"), [(0.99, 0.4), (0.1, 0.9), (0.1, 0.4)])
def test_a_winner_that_fell_or_never_beat_the_untrained_model_is_named(home, untrained, peak):
    write_sweep("s", {"x": SPACE["dropout"]}, lambda config, step, random: peak if step == 30 else 0.4, trials=1)
    state = read_state("s")
    state.trials["t0000"].untrained_score = untrained
    state.apply(Chosen("t0000", ["t0000"], "t0000"))
    assert why_more_steps(state) == ("Nothing beats the untrained model" if untrained > 0.4 else None)
    assert any("0.900 at step 30 and 0.400 at step 90" in note for note in result_notes(state)) == (peak > 0.4)
