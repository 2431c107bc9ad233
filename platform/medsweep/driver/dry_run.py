"""`--dry-run`: what a sweep would do, and what a few seconds of training say that it will cost. It stores nothing."""

import math
import sys
import time
from dataclasses import dataclass, replace
from datetime import timedelta
from threading import Timer

import torch
from rich.filesize import decimal

from medsweep.console import say, say_table
from medsweep.driver.pace import expected_steps
from medsweep.driver.stages.check import check
from medsweep.driver.stages.preflight import needs_preflight, preflight, preflight_configs
from medsweep.driver.summary import print_search
from medsweep.errors import SweepError, TimeLimitReached
from medsweep.journal.segments import has_segment
from medsweep.journal.state import SweepState
from medsweep.plan.identity import identify
from medsweep.plan.plan import Plan
from medsweep.plan.recorded import as_recorded, why_new
from medsweep.plan.warm_start import lessons_to_learn
from medsweep.report.rows import setting
from medsweep.signals import interrupted_at
from medsweep.space.budget import REDUCTION_FACTOR
from medsweep.space.configs import config_values
from medsweep.space.text import as_code
from medsweep.storage.layout import open_folder, storage_root, sweep_folder
from medsweep.workers import allocation
from medsweep.workers.devices import Placement, driver_device, memory_for_packs, one_thread
from medsweep.workers.loop import TrainingLoop
from medsweep.workers.messages import StepResult, TrialSpec
from medsweep.workers.usage import peak_process_bytes
from medsweep.workers.worker import WorkerContext
from medsweep_datasets.scratch import scratch_folder
from medsweep_models import Recipe
from medsweep_models.training.compiling import uncompiled
from medsweep_models.training.precision import without_tf32

TIMED_SECONDS = 5.0
_SAMPLES_SHOWN = 5
_WARM_UP_STEPS = 2
_STEP_SECONDS = 30


@dataclass(frozen=True)
class _Cost:
    """On one device. The times are for one trial."""

    trials_at_once: int
    step_seconds: float
    rung_seconds: float
    checkpoint_bytes: float
    peak_bytes: int


def dry_run(plan: Plan) -> None:
    check(plan)
    plan = as_recorded(plan)
    created = identify(plan)
    state = SweepState([created, *lessons_to_learn(plan, created)])
    for line in () if has_segment(sweep_folder(created.name), 0) else why_new(created, plan.invocation.command):
        say(line)
    _show_plan(plan, state)
    device = driver_device(plan)
    _require_a_quick_step(plan, device)
    if needs_preflight(plan.recipe):
        here, script = (plan.options.device, Placement(1, int(device.type == "cuda"))), plan.invocation.script_text
        context = WorkerContext(_as_trained(plan), plan.data, plan.objective, storage_root(), *here, script=script)
        for note in preflight(context, *preflight_configs(plan)):
            say(f"\n{note}")
    say(f"\nTiming a few steps on {'one GPU' if device.type == 'cuda' else 'one CPU core'} of this machine")
    _show_forecast(plan, _measure(plan, device), device)


def _show_plan(plan: Plan, state: SweepState) -> None:
    budget, swept = plan.budget, plan.space.swept
    say(f"Sweep {state.created.name}, of {plan.recipe.name} on {plan.data.manifest.name}, by {plan.objective.name}")
    print_search(plan, state)
    say()
    say_table([["setting", "space"], *([name, as_code(entry)] for name, entry in plan.space.describe().items())])
    say()
    reaching = ([f"{rung:,}", f"{count:,}"] for rung, count in zip(budget.rungs, _reaching(plan), strict=True))
    say_table([["rung", "trials that reach it, if ASHA keeps a third"], *reaching])
    say(f"Then {plan.confirming_trials} confirming trials of {budget.steps:,} steps.")
    if swept:
        say()
        rows = [["sample", *swept]]
        for number in range(min(_SAMPLES_SHOWN, budget.trials, len(plan.sample.configs))):
            values = config_values(plan.sample_config(number))
            rows.append(
                [str(number + 1), *(setting(values[n]) if plan.space.applies(n, values) else "" for n in swept)]
            )
        say_table(rows)


@one_thread()
def _require_a_quick_step(plan: Plan, device: torch.device) -> None:
    """Measuring takes a dozen steps, which a huge configuration would stretch to hours."""
    seconds = plan.stall_limit or _STEP_SECONDS
    least = timedelta(seconds=round(seconds * plan.budget.steps))
    verdict = (
        f"\nThe first step takes over {seconds:g} s here. If all do, one whole trial takes over {least}. "
        "To measure it all the same, give a longer --stall-limit."
    )
    too_slow = Timer(seconds, say, [verdict])
    try:
        trial = plan.recipe.build(plan.sample_config(0), plan.data, 0, device)
        too_slow.start()  # it speaks even if the step cannot be interrupted
        with uncompiled(), interrupted_at(time.monotonic() + seconds + 1):
            trial.step()
    except TimeLimitReached:
        raise SweepError("The dry run stops without a forecast.") from None
    except Exception:
        return  # what follows names the mistake
    finally:
        too_slow.cancel()


def _as_trained(plan: Plan) -> Recipe:
    return replace(plan.recipe, packing=None) if plan.workers else plan.recipe


def _reaching(plan: Plan) -> list[int]:
    return [math.ceil(plan.budget.trials / REDUCTION_FACTOR**rung) for rung in range(len(plan.budget.rungs))]


@one_thread()
@without_tf32()
def _measure(plan: Plan, device: torch.device) -> _Cost:
    """Through a worker's own loop. Its first rung loads the data, and its second is timed."""
    recipe = _as_trained(plan)
    count = min(plan.options.pack or (recipe.packing.size(device) if recipe.packing else 1), max(1, plan.budget.trials))
    stops = [_WARM_UP_STEPS, _WARM_UP_STEPS + 1, sys.maxsize]
    trials = [TrialSpec(f"t{n}", config_values(plan.sample_config(n)), n, 0, stops, sys.maxsize) for n in range(count)]
    first = replace(trials[0], stops=stops[:1])
    memory, declined = math.inf if plan.options.pack else memory_for_packs(device), list[str]()
    with scratch_folder() as scratch:
        folder = open_folder(scratch)
        loop = TrainingLoop(recipe, plan.data, plan.objective.name, folder, device, memory=memory)

        def train(until_step: int, at_least_seconds: float = 0) -> float:
            """Returns the seconds for each trial-step."""
            start, trial_steps = time.monotonic(), 0
            while True:
                result, seconds = loop.advance(trials, []), time.monotonic() - start
                trials.clear()
                declined.extend(result.declined)
                trial_steps += result.trial_steps
                if not result.steps:
                    raise SweepError(f"The sampled trials cannot train. {_cause(loop, result, first)}")
                if min(result.steps.values()) >= until_step and seconds >= at_least_seconds:
                    return seconds / trial_steps

        train(stops[0])
        count -= len(declined)
        checkpoint_bytes = sum(folder.sizes().values()) / count
        step_and_rung_seconds = train(stops[1])
        step_seconds = train(stops[1] + 1, TIMED_SECONDS)
    peak_bytes = torch.cuda.max_memory_reserved() if device.type == "cuda" else peak_process_bytes()
    return _Cost(count, step_seconds, max(0, step_and_rung_seconds - step_seconds), checkpoint_bytes, peak_bytes)


def _cause(loop: TrainingLoop, result: StepResult, trial: TrialSpec) -> str:
    """A pack that raises blames no trial, so one runs again alone."""
    admit = [trial] * bool(result.suspects)
    while not result.reports and (admit or result.steps):
        result, admit = loop.advance(admit, []), []
    advice = "Their pack raised, and one alone did not. Try a smaller --pack."
    return next((report.error for report in result.reports if report.error), advice)


def _show_forecast(plan: Plan, cost: _Cost, device: torch.device) -> None:
    budget, reaching = plan.budget, _reaching(plan)
    steps = budget.trials * expected_steps(budget.rungs) + plan.confirming_trials * budget.steps
    seconds = steps * cost.step_seconds + (sum(reaching) + plan.confirming_trials) * cost.rung_seconds
    here = torch.cuda.device_count() if device.type == "cuda" else allocation.cores()
    devices = 1 if plan.options.in_process else plan.options.max_devices or here
    longest_trial = budget.steps * cost.step_seconds / (plan.workers or 1)
    wall = timedelta(seconds=round(max(seconds / devices, longest_trial)))
    kept = (reaching[-1] + plan.confirming_trials) * cost.checkpoint_bytes
    say(f"  pace     {1000 * cost.step_seconds:,.1f} ms a trial-step, and {cost.rung_seconds:.2f} s at each rung")
    say(f"  time     about {wall} on {devices} × {device.type}, for {steps:,.0f} trial-steps")
    say(f"  memory   {decimal(cost.peak_bytes)} for a worker with {cost.trials_at_once} at once")
    say(f"  storage  {decimal(round(kept))} of checkpoints at the end")
    say("The time leaves out starting, testing, registering" + " and the exact scores" * bool(budget.exact_rows) + ".")
    if plan.time_limit and wall.total_seconds() > plan.time_limit:
        say("That is over --time-limit, so the search will draw fewer trials.")
