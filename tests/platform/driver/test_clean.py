from contextlib import closing

import pytest

from medsweep.cli.app import main
from medsweep.journal.status import read_state
from medsweep.journal.writer import Journal
from medsweep.storage.layout import sweep_folder
from tests.servers import free_port


def test_clean_frees_all_but_what_the_sweep_still_needs(run_sweep, command, home):
    def kept():
        return {folder.name for folder in (home.sweep_folder("s") / "checkpoints").iterdir()}

    flags = ["--name", "s", "--trials", 4, "--confirm", 1]
    run_sweep(*flags, "--no-test")
    untested = home.status("s")
    assert "Freed 0 bytes" not in command(main, "medsweep", "clean", "s").output
    assert kept() == {trial["id"] for trial in untested["confirmations"]}
    assert home.status("s") == untested

    run_sweep(*flags)
    command(main, "medsweep", "clean", "s")
    assert kept() == {home.status("s")["winner"]["model_trial"]}  # this recipe exports no model
    assert command(main, "medsweep", "clean", "other").status == 2


@pytest.mark.parametrize(("verb", "redis"), [("clean", "unreachable"), ("sync", "")])
def test_a_sweep_whose_lease_is_out_of_reach_is_left_alone(run_sweep, command, home, monkeypatch, verb, redis):
    run_sweep("--name", "s", "--trials", 1, "--confirm", 0, "--no-test")
    sweep = sweep_folder("s")
    state = read_state("s")
    with closing(Journal(sweep, state.created)) as journal:  # as a driver on another machine would
        journal.append(state.started)
    sweep.delete("progress.json")
    monkeypatch.setenv("MEDSWEEP_REDIS_URL", redis and f"redis://127.0.0.1:{free_port()}")
    before, refusal = sweep.sizes(), command(main, "medsweep", verb, "s")
    assert (refusal.status, "may be running" in refusal.output, sweep.sizes()) == (1, True, before)
