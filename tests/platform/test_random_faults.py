"""Whatever faults strike, a sweep ends as an unbroken one does. `tests/random_sweeps.py` says what is real."""

from collections import Counter
from contextlib import suppress

import pytest

from medsweep.driver.stages.export import export_on
from medsweep.errors import Replaced
from medsweep.journal import segments, writer
from medsweep.journal.status import read_state
from medsweep.storage.layout import CARD_FILE, model_folder, sweep_folder
from medsweep.workers.devices import Placement
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import WorkerContext
from tests import random_sweeps, schedules, tiny

pytestmark = [pytest.mark.slow, pytest.mark.report]

SEEDS = range(28)


@pytest.fixture(scope="module")
def site(make_home, icu_data):
    with random_sweeps.site(make_home(), icu_data) as site:
        yield site


@pytest.mark.drill
@pytest.mark.parametrize("seed", range(1000))
def test_a_schedule(site, seed):
    site.check(seed)


def test_every_kind_of_fault_strikes_in_every_stage_and_changes_nothing(site):
    checked = [site.check(seed) for seed in SEEDS]
    assert sum((schedule.fired for schedule in checked), Counter()).keys() == set(schedules.CELLS)
    assert {kind for schedule in checked for kind in schedule.fired_with_paused_trials} == set(schedules.SEAMS)
    assert site.check(SEEDS[0]).log == checked[0].log


def test_a_journal_without_its_fence_is_caught(site, monkeypatch):
    def write_over(sweep, number, facts):
        with suppress(Replaced):
            return segments.write_segment(sweep, number, facts)
        sweep.delete(f"journal/{number:08d}.json")
        return segments.write_segment(sweep, number, facts)

    monkeypatch.setattr(writer, "write_segment", write_over)
    with pytest.raises(Exception, match=r"Seed \d+ fails. To run it again: pytest (?s:.*) second driver"):
        for seed in SEEDS:
            site.check(seed)


def test_a_replaced_drivers_late_export_leaves_the_card_whole(site, icu_data):
    site.check(0)
    state, sweep = read_state(schedules.NAME), sweep_folder(schedules.NAME)
    trial = state.trials[state.chosen.model_trial]
    context = WorkerContext(tiny.RECIPE, icu_data, tiny.RECIPE.objectives[0], sweep, "cpu", Placement(1))
    export_on(context, TrialSpec.of(trial, state.created.identity["rungs"]), trial.score)
    card = model_folder(sweep, trial.id).read(CARD_FILE).decode()
    assert (card.count("For research only"), card.count("## Input and output")) == (1, 1)
