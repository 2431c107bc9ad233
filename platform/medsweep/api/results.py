from html import escape
from typing import TYPE_CHECKING, Any

from medsweep.errors import SweepError
from medsweep.journal.state import SweepState
from medsweep.journal.status import liveness, read_state
from medsweep.report.head_rows import head_sentence
from medsweep.report.rows import result_notes, tally, trial_rows
from medsweep.storage.layout import model_folder, sweep_folder

if TYPE_CHECKING:
    from mlflow.pyfunc import PyFuncModel
    from pandas import DataFrame


def load(name: str) -> "SweepResult":
    """A stored sweep as it stands now, finished or not. It needs neither its script nor its data."""
    return SweepResult(read_state(name))


class SweepResult:
    """What a sweep found: its winner, its trials and its results table. It holds nothing of single patients."""

    def __init__(self, state: SweepState) -> None:
        self._state, self._folder, self._liveness = state, sweep_folder(state.created.name), liveness(state)[0]

    @property
    def name(self) -> str:
        """The sweep's name, which `medsweep.load` and the commands take."""
        return self._state.created.name

    @property
    def config(self) -> dict[str, Any] | None:
        """The winner's settings, or None until there is a winner."""
        chosen = self._state.chosen
        return dict(self._state.trials[chosen.model_trial].settings) if chosen else None

    @property
    def model_uri(self) -> str | None:
        """The winner in MLflow's registry, as `models:/NAME/VERSION`, or None if it is not registered."""
        return self._state.model_uri

    @property
    def trials(self) -> "DataFrame":
        """A row for each search trial: its state, its last validation score and that score's step, and its settings.

        Compare scores only at the same step. A setting with the name of another column is `config.NAME`.
        """
        from pandas import DataFrame

        header, *rows = trial_rows(self._state, self._state.search_trials)
        return DataFrame(rows, columns=header).astype({self._state.objective: float})

    @property
    def scores(self) -> "DataFrame":
        """A row for the winner and each baseline on each split: the mean and sd over seeds, and the 95% interval."""
        from pandas import DataFrame

        from medsweep.report.winner import results_table

        table = results_table(self._state)
        numbers = dict.fromkeys([self._state.objective, "sd", "low", "high"], float)
        return DataFrame(table.rows, columns=table.header).astype(numbers)

    @property
    def heads(self) -> "DataFrame":
        """A row for each head that was tried for the model's risk or prediction, on each split."""
        from pandas import DataFrame

        from medsweep.report.readout import heads_table

        table = heads_table(self._state)
        return DataFrame(table.rows, columns=table.header).astype(dict.fromkeys(table.header[2:5], float))

    def load_model(self) -> "PyFuncModel":
        """The winner, from the sweep's storage, as `mlflow.pyfunc` loads it. No tracker needs to be set."""
        import mlflow.pyfunc

        if not self._state.exported:
            raise SweepError(f"The sweep {self.name} has no model. `medsweep status {self.name}` shows how far it is.")
        with model_folder(self._folder, self._state.exported.trial).local_copy() as folder:
            return mlflow.pyfunc.load_model(str(folder))

    def __repr__(self) -> str:
        return "\n".join([*self._heading(), self._table().to_string(index=False, na_rep="")])

    def _repr_html_(self) -> str:
        heading = "".join(f"<p>{escape(line)}</p>" for line in self._heading())
        return heading + self._table().to_html(index=False, na_rep="", float_format="{:.3f}".format, max_rows=30)

    def _heading(self) -> list[str]:
        state = self._state
        winner = [f"Winner: {state.chosen.candidate}, {self.model_uri or 'not registered'}"] if state.chosen else []
        return [
            f"{self.name} is {self._liveness}: {tally(state.search_trials)}",
            *winner,
            *head_sentence(state),
            *result_notes(state),
        ]

    def _table(self) -> "DataFrame":
        return self.scores if self._state.results else self.trials
