"""Lines for a user to run or follow: to repeat a sweep, to load its model, and to see it in MLflow."""

import shlex
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import urlsplit

from medsweep import settings
from medsweep.command_text import Source, amended, is_command_line
from medsweep.journal.state import SweepState
from medsweep.redaction import redacted
from medsweep.report.rows import whole_setting
from medsweep.storage.layout import model_folder, sweep_folder
from medsweep_datasets.shards.manifest import OWN_DATA

_SWITCHES = ("resume_anyway", "retry_failed", "log_examples", "no_reuse")  # that no result depends on
_MOST_ADVISED = 4  # sweeps to build on


def last_command(state: SweepState) -> str:
    """With the trials, seeds and folds that it has in all, since the last command may have asked for fewer."""
    assert state.started
    started, seeds = state.started, max(map(len, state.confirmations.values()), default=0)
    in_all = {"trials": len(state.search_trials), "confirm": seeds, "folds": state.fold_count}
    asked = {"trials": started.trials, "confirm": started.seeds, "folds": started.folds}
    more = {name: count for name, count in in_all.items() if count > asked[name]}
    return amended(started.command, (), **more) if more else started.command


def next_command(state: SweepState, domains: Mapping[str, str], steps: int | None) -> str:
    """One that builds on this sweep, with these domains as code, and perhaps another length."""
    name, options = state.created.name, dict[str, Any](no_test=True)
    if steps:
        options["steps"] = steps
    if domains:
        options["set"] = {setting: Source(_double_quoted(code)) for setting, code in domains.items()}
    is_continuation = not domains and steps and steps > state.created.identity["rungs"][-1]
    if is_continuation:
        return amended(last_command(state), _SWITCHES, **options)
    options["warm_start"] = [*(lesson.sweep for lesson in state.lessons), name][-_MOST_ADVISED:]
    return amended(last_command(state), ("name", *_SWITCHES), **options)


def _double_quoted(code: str) -> str:
    """So that a shell's single quotes can hold it plainly."""
    return code if '"' in code else code.replace("'", '"')


def is_script(state: SweepState) -> bool:
    """Whether it was started with flags, and not by a call of `Sweep.run`."""
    return bool(state.started and is_command_line(state.started.command))


def portable_command(state: SweepState, data: str, folder: str = "", without: Collection[str] = ()) -> list[str]:
    """The words of a script's last command, for another machine: its script in `folder`, and another `--data`."""
    _, script, *flags = shlex.split(amended(last_command(state), ("data", "name", *without, *_SWITCHES)))
    has_shards = state.created.data_name != OWN_DATA
    return ["python", folder + script.rpartition("/")[2], *["--data", data] * has_shards, *flags]


def winner_flags(state: SweepState) -> list[str]:
    """Those that make a sweep's one trial the winner. The paper's configuration may differ in more than was swept."""
    if not (state.chosen and state.search_trials):
        return []
    winner, searched = state.trials[state.chosen.model_trial].settings, state.search_trials[0].drawn.config
    own = {name: value for name, value in winner.items() if name in state.created.swept or value != searched.get(name)}
    return [f"--set={name}={whole_setting(value)}" for name, value in own.items()]


def load_line(state: SweepState) -> str:
    """Python that loads the model anywhere. It opens no tracker's database, which a newer MLflow would migrate."""
    assert state.exported
    if settings.has_server() and state.model_uri:
        load = f"mlflow.pyfunc.load_model({state.model_uri!r})"
        return f"import mlflow; mlflow.set_tracking_uri({redacted(settings.tracking_uri())!r}); model = {load}"
    folder = model_folder(sweep_folder(state.created.name), state.exported.trial)
    return f"import mlflow; model = mlflow.pyfunc.load_model({str(folder)!r})"


def leaderboard_page(state: SweepState, experiment_id: str) -> str:
    """What follows the address of MLflow's pages. The sweep's id is the key of its saved view."""
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={state.created.id}"


def leaderboard_link(state: SweepState, experiment_id: str) -> str:
    """On the user's server, without its login, or where `medsweep ui` serves by default."""
    address = f"http://127.0.0.1:{settings.UI_PORT}"
    if settings.has_server():
        parts = urlsplit(settings.tracking_uri())
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl().rstrip("/")
    return f"{address}/{leaderboard_page(state, experiment_id)}"
