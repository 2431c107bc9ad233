"""An exception's text, which may quote a patient, stays in the sweep's storage."""

import traceback
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ray.exceptions import RayTaskError

from medsweep.cli.app import main
from medsweep.driver.stages.confirm import choose_winner
from medsweep.errors import NoWinner, SweepError
from medsweep.journal.facts import Drawn, Ended
from medsweep.journal.status import read_state
from medsweep.storage.failures import for_log, outline
from medsweep.storage.layout import sweep_folder
from medsweep.workers.devices import Placement
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import Worker, WorkerContext
from medsweep_datasets import InputError
from tests import tiny
from tests.winners import add_facts, add_winner, start_sweep

PATIENT = "7000035"


def look_up_age(*arguments):
    return {}["7000035"]  # so the source line has the id too


def traceback_of(error, cause=None):
    try:
        raise error from cause
    except BaseException:
        return traceback.format_exc()


@pytest.fixture
def failed_trial(home, icu_data):
    start_sweep("s")
    loop = TrainingLoop(
        replace(tiny.RECIPE, build=look_up_age), icu_data, "error", sweep_folder("s"), torch.device("cpu")
    )
    (report,) = loop.advance([TrialSpec("t0000", {}, 0, 0, [1], 1)], []).reports
    add_facts("s", Drawn("t0000", {}, 0, draw={}), report)
    return report


def test_mlflow_and_logs_get_the_type_and_frames_and_status_gives_the_text(failed_trial, home, command):
    with pytest.raises(NoWinner) as no_winner:
        choose_winner(read_state("s"))
    assert "KeyError" in str(no_winner.value) and "status s --errors" in str(no_winner.value)
    add_facts(
        "s", Ended("failed", f"There is no winner: 1 of 1 trials diverged or failed. t0000: {failed_trial.error}")
    )

    assert command(main, "medsweep", "sync", "s").status == 0
    errors = [run.data.tags["error"] for run in home.runs("s").values()]
    assert [error.endswith("in look_up_age\nKeyError") for error in errors] == [True, True]
    assert PATIENT not in str(no_winner.value) + (home.path / "mlflow.db").read_bytes().decode("latin-1")
    assert f"KeyError: '{PATIENT}'" in command(main, "medsweep", "status", "s", "--errors").output


def test_a_finished_sweep_names_a_failure_without_its_text(failed_trial, home, command, tmp_path):
    add_winner("s", 0.5)
    command(main, "medsweep", "sync", "s")
    summary = command(main, "medsweep", "status", "s").output
    assert "t0000 failed: KeyError\n" in summary and PATIENT not in summary


def test_sync_replaces_the_text_that_mlflow_already_has(failed_trial, home, command):
    add_facts("s", Ended("failed", f"'{PATIENT}'"))
    command(main, "medsweep", "sync", "s")
    for run_id in home.runs("s"):
        home.client.set_tag(run_id, "error", failed_trial.error)
    command(main, "medsweep", "sync", "s")
    assert len(home.runs("s")) == 2 and PATIENT not in str([run.data.tags for run in home.runs("s").values()])


def test_a_workers_job_raises_no_text_for_ray_to_log(home, icu_data, command):
    start_sweep("s")
    worker = Worker(WorkerContext(tiny.RECIPE, icu_data, None, sweep_folder("s"), "cpu", Placement(cpus=1)))
    with pytest.raises(SweepError, match="in look_up_age\nKeyError") as raised:
        worker.run(look_up_age)
    assert PATIENT not in "".join(traceback.format_exception(raised.value))
    assert f"KeyError: '{PATIENT}'" in command(main, "medsweep", "status", "s", "--errors").output


@given(st.lists(st.sampled_from([PATIENT, f"P{PATIENT}", "Smith", ": ", "\n", "  ", "\r", '"', "| ", "File"])))
def test_no_message_changes_the_outline(pieces):
    def outlines(message):
        error = ValueError(message)
        error.add_note(message)
        plain = traceback_of(error)
        chained = traceback_of(KeyError(message), error)
        group = traceback_of(ExceptionGroup(message, [error]))
        return [outline(text) for text in (plain, chained, group, str(RayTaskError("job", plain, error)))]

    found, expected = (outlines(message) for message in ("".join(pieces), "other"))
    assert found == expected
    kinds = [[line for line in text.split("\n") if line.isalpha()] for text in found]
    assert kinds == [["ValueError"], ["ValueError", "KeyError"], ["ExceptionGroup", "ValueError"], ["ValueError"]]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("loss is not finite at step 2", "loss is not finite at step 2"),
        (f"stay {PATIENT} is not finite at step 2", ""),
        (f"Its worker died 3 times, last with: no age for {PATIENT}", "Its worker died 3 times"),
        (f"Smith: {PATIENT}", ""),
    ],
)
def test_of_other_errors_only_our_own_words_leave(error, expected):
    assert outline(error) == expected


def test_a_refusal_keeps_its_message_on_the_console_only():
    refusal = traceback_of(InputError("batch_size must be even."), KeyError(PATIENT))
    assert for_log(refusal, "s") == "batch_size must be even."
    assert "even" not in outline(refusal)
