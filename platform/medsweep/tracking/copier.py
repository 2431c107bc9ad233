"""Bringing MLflow's runs up to a sweep's state. Any call may be cut short and made again."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException

from medsweep.journal.state import SweepState
from medsweep.report.description import description
from medsweep.tracking.bulk import has_known_tables, insert_runs
from medsweep.tracking.content import STATUS_OF, RunContent, milliseconds, within_limit
from medsweep.tracking.leaderboard import saved_view, view_tag
from medsweep.tracking.refusals import if_deletable
from medsweep.tracking.sweep_run import data_input, sweep_run
from medsweep.tracking.tracker import Tracker, deleted
from medsweep.tracking.trial_run import trial_run

_MOST_EXPERIMENTS = 10_000
_SWEEP_TAG = "medsweep.sweep_id"
_TRIAL_TAG, _PARENT_TAG = "medsweep.trial", "mlflow.parentRunId"
_COPIED_TAG = "medsweep.points_copied"  # release 0.1.0 counted under another name, so its runs get today's metrics
_STATE_TAG, _LIVE = "state", ("running", "paused")
_DESCRIPTION_TAG, _OUR_DESCRIPTION_TAG = "mlflow.note.content", "medsweep.description"
_OF_AN_EARLIER_STATE = ("error", "winner", "model_uri")  # tags of a sweep's run that go once they no longer hold


@dataclass
class _Run:
    id: str
    status: str = "RUNNING"
    state: str | None = None  # None until its parameters are in
    metrics_copied: int = 0
    deleted: bool = False
    tags: dict[str, str] = field(default_factory=dict)  # that are known to be in MLflow

    def holds(self, content: RunContent) -> bool:
        has_progress = (self.state, self.metrics_copied) == (content.state, len(content.metrics))
        return has_progress and all(self.tags.get(name) == content.tags.get(name) for name in ("error", _PARENT_TAG))


class RunCopier:
    """Starts from what MLflow holds, since a killed driver may have made a run that its journal lacks."""

    def __init__(self, tracker: Tracker, state: SweepState) -> None:
        self._client, self._state = tracker.client, state
        self._database = tracker.database if tracker.database and has_known_tables(tracker.database) else None
        self.experiment_id = experiment_for(tracker, state)
        self._runs: dict[str | None, _Run] = {}
        self.has_created = False  # by a request, which may have arrived twice
        self._view, self._sweeps_points = "", set[tuple[str, int, int]]()
        recorded = {state.parent_run_id, *(trial.run_id for trial in state.trials.values())}
        for run in runs_of(self._client, self.experiment_id, state.created.id):
            tags, is_deleted = run.data.tags, run.info.lifecycle_stage != "active"
            copied = int(tags.get(_COPIED_TAG, 0))
            found = _Run(run.info.run_id, run.info.status, tags.get(_STATE_TAG), copied, is_deleted, tags)
            if found.status == "RUNNING" and found.state not in _LIVE:  # see `_create`
                found.state, found.metrics_copied = None, 0
            self._keep_one(tags.get(_TRIAL_TAG), found, recorded)

    def outdated(self) -> list[str]:
        """The trials whose runs are not as the journal last left them, as after a replaced driver's late write."""
        parent = self._runs[None].id if None in self._runs else None
        return [
            trial.id
            for trial in self._state.trials.values()
            if (run := self._runs.get(trial.id))
            and (run.id, run.state, run.status, run.tags.get(_PARENT_TAG))
            != (trial.run_id, trial.state, STATUS_OF[trial.state], parent)
        ]

    def copy(self, trial: str | None) -> str:
        """Returns the run's id. `trial` is None for the sweep's own run, which must come first."""
        content = trial_run(self._state, self._state.trials[trial]) if trial else sweep_run(self._state)
        content = replace(content, tags=content.tags | self._identifying_tags(trial))
        run = self._runs.get(trial) or self._create(trial, content)
        if run.deleted:
            return run.id
        if trial is None:
            self._copy_sweep(run, content)
        elif not run.holds(content):
            # A metric carries the journal's time, and MLflow ignores one that it already has.
            metrics = content.metrics[run.metrics_copied if run.state in _LIVE else 0 :]
            self._log(run, content, metrics, content.params if run.state is None else {}, content.tags)
        if run.status != content.status:
            if content.status == "RUNNING":
                self._client.update_run(run.id, status="RUNNING")
            else:
                self._client.set_terminated(run.id, content.status, milliseconds(content.updated))
            run.status = content.status
        return run.id

    def copy_new(self, trials: Iterable[str]) -> dict[str, str]:
        """Copies at once those that have no run yet, if the tracker is a file. Returns their runs' ids."""
        if not (self._database and (new := [trial for trial in trials if trial not in self._runs])):
            return {}
        contents = [trial_run(self._state, self._state.trials[trial]) for trial in new]
        contents = [
            replace(content, tags=content.tags | self._identifying_tags(trial) | _progress_tags(content))
            for trial, content in zip(new, contents, strict=True)
        ]
        ids = insert_runs(self._database, self.experiment_id, contents)
        for trial, content, id in zip(new, contents, ids, strict=True):
            if id:
                self._runs[trial] = _Run(id, content.status, content.state, len(content.metrics), tags=content.tags)
        return {trial: id for trial, id in zip(new, ids, strict=True) if id}

    def _copy_sweep(self, run: _Run, content: RunContent) -> None:
        client, stored = self._client, self._client.get_run(run.id)
        run.tags, tags = stored.data.tags, dict(content.tags)
        # A user's own edit stays.
        if _checksum(run.tags.get(_DESCRIPTION_TAG, "")) == run.tags.get(_OUR_DESCRIPTION_TAG, _checksum("")):
            text = within_limit(description(self._state, self.experiment_id), "the report")
            tags |= {_DESCRIPTION_TAG: text, _OUR_DESCRIPTION_TAG: _checksum(text)}
        for name in run.tags.keys() - tags.keys():
            if name.partition(".")[0] in _OF_AN_EARLIER_STATE:
                client.delete_tag(run.id, name)
        points = {(metric.key, metric.step, metric.timestamp): metric for metric in content.metrics}
        params = {name: value for name, value in content.params.items() if name not in stored.data.params}
        self._log(run, content, [points[new] for new in points if new not in self._sweeps_points], params, tags)
        self._sweeps_points |= points.keys()
        if self._state.started and not (stored.inputs and stored.inputs.dataset_inputs):
            client.log_inputs(run.id, [data_input(self._state)])
        if (view := saved_view(self._state)) != self._view:
            client.set_experiment_tag(self.experiment_id, view_tag(self._state), view)
            self._view = view

    def _log(
        self, run: _Run, content: RunContent, metrics: list[Metric], params: dict[str, str], tags: dict[str, str]
    ) -> None:
        """The tags come last, since they say how much has been copied."""
        if metrics or params:
            self._client.log_batch(run.id, metrics, [Param(*item) for item in params.items()])
        tags = tags | _progress_tags(content)
        if changed := [RunTag(name, value) for name, value in tags.items() if run.tags.get(name) != value]:
            self._client.log_batch(run.id, tags=changed)
        run.state, run.metrics_copied = content.state, len(content.metrics)
        run.tags = run.tags | tags

    def _keep_one(self, trial: str | None, found: _Run, recorded: set[str | None]) -> None:
        """A driver that was replaced in mid-request may have made a second run."""
        rivals = [found, *([self._runs[trial]] if trial in self._runs else [])]
        self._runs[trial], *extra = sorted(rivals, key=lambda run: (run.id not in recorded, run.deleted))
        for run in extra:
            if not run.deleted:
                with if_deletable():
                    self._client.delete_run(run.id)

    def _create(self, trial: str | None, content: RunContent) -> _Run:
        tags = dict(content.tags)
        if trial and content.status != "RUNNING":  # this saves a call. The tags count only once the run has its status.
            tags |= _progress_tags(content)
        run = self._client.create_run(self.experiment_id, milliseconds(content.started), tags, content.name)
        self._runs[trial], self.has_created = _Run(run.info.run_id, tags=tags), True
        return self._runs[trial]

    def _identifying_tags(self, trial: str | None) -> dict[str, str]:
        as_a_child = {_TRIAL_TAG: trial, _PARENT_TAG: self._runs[None].id} if trial else {}
        return {_SWEEP_TAG: self._state.created.id, **as_a_child}


def _progress_tags(content: RunContent) -> dict[str, str]:
    return {_STATE_TAG: content.state, _COPIED_TAG: str(len(content.metrics))}


def runs_of(client: MlflowClient, experiment_id: str, sweep_id: str) -> Iterator[Run]:
    """Every run of a sweep, deleted or not."""
    token = None
    while True:
        page = client.search_runs(
            [experiment_id], f"tags.`{_SWEEP_TAG}` = '{sweep_id}'", ViewType.ALL, page_token=token
        )
        yield from page
        if not (token := page.token):
            return


def stored_run(client: MlflowClient, run_id: str | None) -> Run | None:
    """None if this tracker has no such run, as when it is another server than the sweep's."""
    try:
        return client.get_run(run_id) if run_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def experiment_of(client: MlflowClient, state: SweepState) -> str | None:
    """Where this tracker has the sweep. The journal names only the run in the tracker that it was last synced to."""
    run = stored_run(client, state.parent_run_id)
    if run is None and state.parent_run_id:
        experiments = [one.experiment_id for one in client.search_experiments(max_results=_MOST_EXPERIMENTS)]
        found = client.search_runs(experiments, f"tags.`{_SWEEP_TAG}` = '{state.created.id}'", ViewType.ALL, 1)
        run = next(iter(found), None)
    return run.info.experiment_id if run else None


def experiment_for(tracker: Tracker, state: SweepState | None) -> str:
    """A sweep stays in its experiment, whatever the setting. It leaves a deleted one only if the user names another."""
    if state and (its_own := experiment_of(tracker.client, state)):
        if (experiment := tracker.client.get_experiment(its_own)).lifecycle_stage == "active":
            return its_own
        if not os.environ.get("MLFLOW_EXPERIMENT_NAME"):
            raise deleted(experiment)
    return tracker.experiment_id


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
