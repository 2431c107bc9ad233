import pytest

from medsweep.report.card import origin_of
from medsweep.tracking.resolve import resolve_model
from medsweep_datasets import InputError
from tests.winners import MODEL, finished_sweep, start_sweep


def test_a_name_or_uri_gives_its_own_model_and_says_which(medsweep, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    finished_sweep("leaky", 1.0)
    finished_sweep("fixed", 0.7, digest="b" * 64)
    medsweep("sync", "--all")
    (tmp_path / "fixed").mkdir()  # not a model, so it does not hide the sweep
    leaky = "models:/m/1, from the sweep leaky, trained on simulated (aaaaaaaa)"
    fixed = "models:/m/2, from the sweep fixed, trained on simulated (bbbbbbbb)"
    expected = {"models:/m@champion": leaky, "fixed": fixed, "models:/m/2": fixed, "models:/m/latest": fixed}
    for given, description in expected.items():
        folder, label = resolve_model(given)
        assert f"{label}, {origin_of(folder)}" == description
        assert (folder / "model.py").read_bytes() == (MODEL / "model.py").read_bytes()
    assert not (tmp_path / "mlflow.db").exists()


def test_a_folder_of_format_1_says_where_it_is_from():
    assert resolve_model(str(MODEL)) == (MODEL, str(MODEL))
    assert origin_of(MODEL) == "from the sweep kept, trained on made-up (b64a8887)"


@pytest.mark.parametrize(
    ("given", "message"),
    [("typo", "is not a model's URI"), ("unfinished", "has no model"), ("models:/m@champion", "Cannot load")],
)
def test_what_is_no_model_is_refused(home, given, message):
    start_sweep("unfinished")
    with pytest.raises(InputError, match=message):
        resolve_model(given)
