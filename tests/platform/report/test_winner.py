"""Who may win, and what the results then say."""

import pytest
import torch

from medsweep.driver.stages.confirm import choose_winner
from medsweep.driver.stages.evaluate import result_rows
from medsweep.errors import NoWinner
from medsweep.journal.facts import PAPER, Created, Drawn, Evaluated, Reported
from medsweep.journal.state import PAPER_ROW, WINNER_ROW, SweepState
from medsweep.pages.blocks import Finding, Table
from medsweep.pages.significance import welch
from medsweep.report import winner
from medsweep.report.finalist_rows import finalists_table
from medsweep.report.rows import results_table, title_of
from medsweep_models import Objective, Score
from medsweep_models.icu.probe import STATISTICS


def confirmed(means, fixed_width, failed=()):
    """The paper's width is 12, and its rate is not the finalists'."""
    identity = {"objective": "dice", "source": "", "space": {"rate": {"type": "Float"}, "width": fixed_width}}
    state = SweepState([Created("id", "s", "script", identity, "max", ["rate"], "simulated", "model")])
    for name, mean in means.items():
        config = {"rate": 0.001, "width": 12} if name == PAPER else {"rate": 0.1, "width": int(fixed_width)}
        for seed in range(3):
            state.apply(Drawn(f"{name}-seed{seed}", config, seed, candidate=name))
            outcome = "failed" if name in failed else "completed"
            state.apply(Reported(f"{name}-seed{seed}", 9, outcome, metrics={"dice": mean + seed / 100}))
    return state


def concluded(state, patients=20, unit="patients"):
    def scores(candidate):
        columns = [trial.score + torch.linspace(-0.1, 0.1, patients) for trial in state.confirmations[candidate]]
        return [Score({"dice": dice.mean().item()}, [*map(str, range(patients))], {"dice": dice}) for dice in columns]

    state.apply(choose_winner(state))
    rows = {WINNER_ROW: scores(state.chosen.candidate), PAPER_ROW: scores(PAPER)}
    state.apply(Evaluated("test", result_rows(Objective("dice", "max"), rows, unit=unit)))
    blocks = winner.section(state)
    tables = {b.name: dict(zip(b.header, b.rows[0], strict=True)) for b in blocks if isinstance(b, Table)}
    return " ".join(block.text for block in blocks if isinstance(block, Finding)), tables


def test_the_paper_is_a_baseline_where_it_breaks_a_fixed_setting():
    state = confirmed({"t1": 0.7, "t2": 0.5, PAPER: 0.9}, fixed_width=1)
    text, tables = concluded(state)
    assert state.trials[state.chosen.model_trial].drawn.config["width"] == 1
    assert state.chosen.candidate == "t1"
    assert [row[0] for row in finalists_table(state)[1:]] == ["paper (baseline)", "t1 (winner)", "t2"]
    for shown in (text, title_of(state)):
        assert "is a baseline and cannot win: it does not keep what this sweep fixed for width." in shown
    assert "over the runner-up, t2, is shown" in text
    assert (tables["leads"]["over"], tables["leads"]["verdict"]) == (PAPER_ROW, "behind")


@pytest.mark.parametrize("width", [12, "12"])
def test_the_paper_wins_where_it_keeps_the_fixed_settings(width):
    state = confirmed({"t1": 0.7, PAPER: 0.9}, width)
    assert "baseline and cannot win" not in concluded(state)[0]
    assert state.chosen.candidate == PAPER


def test_a_baseline_does_not_win_even_if_it_alone_trained():
    with pytest.raises(NoWinner):
        choose_winner(confirmed({"t1": 0.7, PAPER: 0.9}, fixed_width=1, failed=["t1"]))


@pytest.mark.parametrize(("width", "contenders"), [(1, 2), (12, 3)])
def test_p_is_corrected_for_the_finalists_that_could_have_won(width, contenders):
    _, tables = concluded(confirmed({"t1": 0.7, "t2": 0.5, PAPER: 0.65}, width))
    assert tables["leads"]["p"] == pytest.approx(contenders * welch([0.7, 0.71, 0.72], [0.65, 0.66, 0.67]).p, rel=1e-3)


def test_too_small_a_test_split_shows_no_interval_and_no_lead_and_says_why():
    state = confirmed({"t1": 0.9, PAPER: 0.1}, fixed_width=12)
    text, tables = concluded(state, patients=3, unit="stays")
    reason = "it takes 10 stays, and this sample has 3"
    assert f"That score has no interval: {reason}." in text
    assert f"Where test has no interval: {reason}." in title_of(state)
    assert (tables["results"]["low"], tables["results"]["why no interval"]) == (None, reason)
    assert (tables["leads"]["p"], tables["leads"]["verdict"]) == (None, "not shown")


def test_an_interval_says_what_was_resampled():
    state = confirmed({"t1": 0.9, PAPER: 0.1}, fixed_width=12)
    concluded(state, unit="stays")
    assert title_of(state).endswith("[95% bootstrap interval over stays]")


def test_a_split_whose_stays_all_ended_early_is_counted_and_undefined():
    state = confirmed({"t1": 0.9, PAPER: 0.1}, fixed_width=12)
    state.apply(choose_winner(state))
    nothing = {"log_odds": torch.zeros(0), "label": torch.zeros(0, dtype=torch.bool)}
    seeds = [Score({"auroc": torch.nan, "stays_ended_early": 9.0}, [], nothing)] * 3
    rows = result_rows(Objective("auroc", "max", STATISTICS["auroc"]), {WINNER_ROW: seeds, PAPER_ROW: seeds})
    state.apply(Evaluated("test", rows))
    assert results_table(state)[1] == [WINNER_ROW, "undefined"]
    text = " ".join(block.text for block in winner.section(state) if isinstance(block, Finding))
    assert "over by the prediction time: 9 of its stays" in text
    assert "There is no test: the score is undefined" in text
