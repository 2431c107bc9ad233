"""`--trial ID`: one trial again, in this process, for a debugger. It stores nothing."""

from medsweep.console import say
from medsweep.journal.status import read_state
from medsweep.plan.identity import identify
from medsweep.plan.plan import Plan
from medsweep.plan.recorded import as_recorded
from medsweep.space.configs import make_config
from medsweep.workers.devices import driver_device, one_thread
from medsweep.workers.packs import lone_pack
from medsweep_datasets import InputError
from medsweep_models.training.compiling import uncompiled
from medsweep_models.training.precision import without_tf32


@uncompiled()
@one_thread()
@without_tf32()
def rerun_trial(plan: Plan, trial_id: str) -> None:
    created = identify(as_recorded(plan))
    try:
        state = read_state(created.name)
    except InputError as error:
        raise InputError(
            f"{error} Give --trial the sweep's own flags or, if the code has changed, its --name."
        ) from None
    if trial_id not in state.trials:
        known = list(state.trials)
        raise InputError(f"{created.name} has no trial {trial_id}. Its trials are {', '.join(known[:3])} and so on.")
    if state.created.identity["data"] != created.identity["data"]:
        raise InputError(f"{created.name} trained on other data, {state.created.data_name}. Give its --data.")

    trial, recipe, device = state.trials[trial_id], plan.recipe, driver_device(plan)
    config = make_config(recipe.config, trial.drawn.config)
    pack = lone_pack(plan, config, device, tuple(trial.drawn.fold or ()))
    pack.add(trial_id, config, trial.drawn.seed, None)
    say(f"{trial_id} of {created.name}, seed {trial.drawn.seed}: {config}")

    recorded: dict[int, dict[str, float]] = {}
    for report in trial.reports:
        for term, points in report.losses.items():
            for step, value in points:
                recorded.setdefault(step, {})[term] = value
    scores = {report.step: report.metrics for report in trial.reports if report.metrics}
    last = (
        trial.step
        if trial.state in ("paused", "pruned", "completed", "diverged")
        else state.created.identity["rungs"][-1]
    )
    for step in range(1, last + 1):
        losses = {term: float(values[0]) for term, values in pack.train(1)[trial_id].items()}
        if step in recorded or step == last:
            say(f"step {step}: {_beside(losses, recorded.get(step, {}))}")
        if step in scores:
            say(f"step {step}: validation {_beside(pack.score([trial_id], 'validation')[0].metrics, scores[step])}")


def _beside(now: dict[str, float], recorded: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {value:.7g}" + (f" (recorded {recorded[name]:.7g})" if name in recorded else "")
        for name, value in now.items()
    )
