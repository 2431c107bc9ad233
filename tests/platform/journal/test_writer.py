import pytest

from medsweep.errors import SweepError
from medsweep.journal.facts import Created, Drawn, Reported
from medsweep.journal.writer import Journal
from medsweep.storage.layout import open_folder

CREATED = Created("id", "s", "script", {"objective": "error", "source": "", "space": {}}, "min", [], "data", "model")


def test_a_replaced_driver_is_refused_and_the_other_loses_nothing(tmp_path):
    old, new = Journal(open_folder(tmp_path), CREATED), Journal(open_folder(tmp_path), CREATED)
    new.append(Drawn("new", {}, 0))
    new.append(Reported("new", 3, "pruned", metrics={"error": 0.5}))
    new.close()
    old.append(Drawn("old", {}, 0))
    with pytest.raises(SweepError, match="Another driver has taken over"):
        old.close()

    trials = Journal(open_folder(tmp_path), CREATED).state.trials
    assert {name: (trial.state, trial.score) for name, trial in trials.items()} == {"new": ("pruned", 0.5)}
