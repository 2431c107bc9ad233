"""Bringing MLflow's runs up to their content. Any call may be cut short and made again."""

from dataclasses import dataclass

from mlflow.entities import Param, RunTag, ViewType
from mlflow.exceptions import MlflowException

from medsweep.journal.state import SweepState
from medsweep.tracking.runs import RunContent, milliseconds
from medsweep.tracking.tracker import Tracker

_SWEEP_TAG = "medsweep.sweep_id"
_TRIAL_TAG = "medsweep.trial"
_COPIED_TAG = "medsweep.metrics_copied"
_STATE_TAG = "state"


@dataclass
class _Run:
    id: str
    status: str = "RUNNING"
    state: str | None = None  # None until its parameters are in
    metrics_copied: int = 0
    deleted: bool = False
    error: str | None = None


class RunCopier:
    """Starts from what MLflow holds, since a killed driver may have made a run that its journal lacks."""

    def __init__(self, tracker: Tracker, state: SweepState) -> None:
        self._client, self._sweep_id = tracker.client, state.created.id
        self._experiment = _experiment_of(tracker, state.parent_run_id)
        recorded = {state.parent_run_id, *(trial.run_id for trial in state.trials.values())}
        self._runs: dict[str | None, _Run] = {}
        token = None
        while True:
            page = self._client.search_runs(
                [self._experiment], f"tags.`{_SWEEP_TAG}` = '{self._sweep_id}'", ViewType.ALL, page_token=token
            )
            for run in page:
                tags, deleted = run.data.tags, run.info.lifecycle_stage != "active"
                copied = int(tags.get(_COPIED_TAG, 0))
                found = _Run(run.info.run_id, run.info.status, tags.get(_STATE_TAG), copied, deleted, tags.get("error"))
                self._keep_one(tags.get(_TRIAL_TAG), found, recorded)
            if not (token := page.token):
                break

    def copy(self, trial: str | None, content: RunContent) -> str:
        """Returns the run's id. `trial` is None for the parent run, which must come first."""
        run = self._runs.get(trial) or self._create(trial, content)
        if run.deleted:
            return run.id
        is_parent, wanted = trial is None, (content.state, len(content.metrics), content.tags.get("error"))
        if is_parent or (run.state, run.metrics_copied, run.error) != wanted:
            # A metric carries the journal's time, and MLflow ignores one that it already has.
            metrics = content.metrics[run.metrics_copied if run.state == "running" and not is_parent else 0 :]
            params = [Param(*item) for item in content.params.items()] if run.state is None else []
            self._client.log_batch(run.id, metrics, params)
            tags = {**content.tags, _STATE_TAG: content.state, _COPIED_TAG: str(len(content.metrics))}
            self._client.log_batch(run.id, tags=[RunTag(*item) for item in tags.items()])
            run.state, run.metrics_copied, run.error = wanted
        if run.status != content.status:
            if content.status == "RUNNING":
                self._client.update_run(run.id, status="RUNNING")
            else:
                self._client.set_terminated(run.id, content.status, milliseconds(content.updated))
            run.status = content.status
        return run.id

    def _keep_one(self, trial: str | None, found: _Run, recorded: set[str | None]) -> None:
        """A driver that was replaced in mid-request may have made a second run."""
        rivals = [found, *([self._runs[trial]] if trial in self._runs else [])]
        self._runs[trial], *extra = sorted(rivals, key=lambda run: (run.id not in recorded, run.deleted))
        for run in extra:
            if not run.deleted:
                self._client.delete_run(run.id)

    def _create(self, trial: str | None, content: RunContent) -> _Run:
        tags = {_SWEEP_TAG: self._sweep_id}
        if trial is not None:
            tags |= {_TRIAL_TAG: trial, "mlflow.parentRunId": self._runs[None].id}
        run = self._client.create_run(self._experiment, milliseconds(content.started), tags, content.name)
        self._runs[trial] = _Run(run.info.run_id)
        return self._runs[trial]


def _experiment_of(tracker: Tracker, parent_run_id: str | None) -> str:
    """A resumed sweep stays in its experiment, even if the setting has changed."""
    try:
        return tracker.client.get_run(parent_run_id).info.experiment_id if parent_run_id else tracker.experiment_id
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return tracker.experiment_id  # another server
