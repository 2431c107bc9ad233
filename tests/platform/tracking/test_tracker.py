import pytest
from sqlalchemy import Engine, event

from medsweep.tracking.tracker import Tracker


def test_ctrl_c_while_the_database_is_made_does_not_ruin_it(home):
    def interrupt(connection, cursor, statement, *rest):
        if "CREATE TABLE trace_request_metadata" in statement:
            raise KeyboardInterrupt

    event.listen(Engine, "before_cursor_execute", interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            Tracker("first")
    finally:
        event.remove(Engine, "before_cursor_execute", interrupt)
    assert not (home.path / "mlflow.db").exists()
    assert Tracker("first").client.get_experiment_by_name("first")
