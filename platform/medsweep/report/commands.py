"""Lines for a user to run or follow: to repeat a sweep, to load its model, and to see it in MLflow."""

import shlex
from collections.abc import Collection
from urllib.parse import urlsplit

from medsweep import settings
from medsweep.journal.state import SweepState
from medsweep.redaction import redacted
from medsweep.report.rows import whole_setting
from medsweep.storage.layout import model_folder, sweep_folder

_SWITCHES = ("--resume-anyway", "--retry-failed", "--log-examples")  # that no result depends on


def last_command(state: SweepState) -> str:
    """With the trials and seeds that it has in all, since the last command may have asked for fewer."""
    assert state.started
    trials, seeds = len(state.search_trials), max(map(len, state.confirmations.values()), default=0)
    more = [f"--trials {trials}"] * (trials > state.started.trials)
    more += [f"--confirm {seeds}"] * (seeds > state.started.seeds)
    is_call = more and not is_script(state)
    return " ".join([state.started.command, *([" # with"] if is_call else []), *more])


def is_script(state: SweepState) -> bool:
    """Whether it was started with flags, and not by a call of `Sweep.run`."""
    return bool(state.started and state.started.command.startswith("python "))


def portable_command(state: SweepState, data: str, folder: str = "", without: Collection[str] = ()) -> list[str]:
    """The words of a script's last command, for another machine: its script in `folder`, and another `--data`."""
    _, script, *flags = shlex.split(last_command(state))
    kept, words = [], iter(flags)
    for word in words:
        if word in ("--data", "--name", *without):
            next(words, None)
        elif word.partition("=")[0] not in ("--data", "--name", *without, *_SWITCHES):
            kept.append(word)
    return ["python", folder + script.rpartition("/")[2], "--data", data, *kept]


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
