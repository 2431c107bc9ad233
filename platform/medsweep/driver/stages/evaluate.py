"""The results table for one split: the winner beside its baselines."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import Any, Literal

from medsweep.activity import doing
from medsweep.driver.pool import Pool
from medsweep.driver.stages.readout import assess_readout
from medsweep.journal.facts import PAPER, Evaluated
from medsweep.journal.state import MODEL_ROW, PAPER_ROW, WINNER_ROW, TrialRecord
from medsweep.journal.writer import Journal
from medsweep.storage.openings import record_test_opening
from medsweep.storage.results import baseline_key, load_score, save_resamples, save_score
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import WorkerContext
from medsweep_datasets.shards.manifest import Split
from medsweep_datasets.shards.units import unit_of
from medsweep_models import Objective, Score
from medsweep_models.metrics.bootstrap import interval_of, paired_error
from medsweep_models.metrics.resampling import NoResamples, Resamples, resample


def evaluate(split: Literal["validation", "test"], journal: Journal, pool: Pool, is_last: bool = True) -> None:
    """The last split that a sweep scores is the one that its report shows in detail."""
    state = journal.state
    assert state.chosen
    if split in state.results and state.evaluated_seeds[split] == state.chosen.trials:
        return

    rows: dict[str, list[TrialRecord]] = {
        WINNER_ROW: [state.trials[trial] for trial in state.chosen.trials],
        MODEL_ROW: [state.trials[state.chosen.model_trial]],
        PAPER_ROW: [trial for trial in state.confirmations.get(PAPER, []) if trial.state == "completed"],
    }
    rungs = state.created.identity["rungs"]
    specs = {name: [TrialSpec.of(trial, rungs) for trial in trials] for name, trials in rows.items() if trials}

    openings = 0
    if split == "test":
        journal.wait_until_stored()  # the winner is fixed for good before the test is seen
        openings = record_test_opening(state.created.identity["data"], f"{state.created.id}-{state.chosen.model_trial}")
    scored = pool.run(score_rows, split, specs)
    journal.append(Evaluated(split, scored, openings, pool.run(assess_readout, specs[MODEL_ROW][0], split, is_last)))


def score_rows(context: WorkerContext, split: Split, rows: dict[str, list[TrialSpec]]) -> dict[str, dict[str, Any]]:
    def stored(key: str, compute: Callable[[Split], Score]) -> Score:
        if (score := load_score(context.sweep, key, split)) is None:
            score = compute(split)
            save_score(context.sweep, key, split, score)
        return score

    def score_trial(trial: TrialSpec, split: Split) -> Score:
        trained = context.trained(trial)
        with doing("score", [trial.trial]):
            return trained.score(split)

    scores = {
        name: [stored(trial.trial, partial(score_trial, trial)) for trial in trials] for name, trials in rows.items()
    }
    for baseline in context.recipe.baselines:
        scores[baseline.name] = [
            stored(
                baseline_key(trial.trial, baseline.name),
                partial(baseline.score, context.config(trial), context.data, trial.seed, context.device),
            )
            for trial in rows[WINNER_ROW][: None if baseline.seeded else 1]
        ]
    # A baseline need not have every objective: raw inputs have no latent size to compare DCI at.
    scores = {name: seeds for name, seeds in scores.items() if context.objective.name in seeds[0].metrics}
    unseeded = {baseline.name for baseline in context.recipe.baselines if not baseline.seeded}
    unit = unit_of(context.data.manifest)
    if isinstance(winners := resample(context.objective, scores[WINNER_ROW], unit), Resamples):
        save_resamples(context.sweep, rows[MODEL_ROW][0].trial, split, winners, scores[WINNER_ROW][0].patients)
    return result_rows(context.objective, scores, unseeded, unit, winners)


def result_rows(
    objective: Objective,
    scores: Mapping[str, Sequence[Score]],
    unseeded: Collection[str] = (),
    unit: str = "patients",
    winners: Resamples | NoResamples | None = None,
) -> dict[str, dict[str, Any]]:
    """`Evaluated.rows`, from the scores of each row's seeds. `winners` are the winner's resamples, if already drawn."""
    known = {WINNER_ROW: winners}
    resamples = {name: known.get(name) or resample(objective, seeds, unit) for name, seeds in scores.items()}

    def row(name: str, seeds: Sequence[Score]) -> dict[str, Any]:
        means = {metric: fmean(score.metrics.get(metric, math.nan) for score in seeds) for metric in seeds[0].metrics}
        interval, paired = interval_of(resamples[name]), paired_error(resamples[WINNER_ROW], resamples[name])
        return {
            "values": [float(score.metrics[objective.name]) for score in seeds],
            "interval": interval.ends,
            "why_no_interval": interval.why_not,
            "unit": unit,
            "task": seeds[0].task if name == WINNER_ROW else "",
            "metrics": {metric: mean for metric, mean in means.items() if math.isfinite(mean)},
            "is_seeded": name not in unseeded,
            "paired_error": paired.error,
            "paired_degrees": paired.degrees,
            "why_no_paired_error": paired.why_not,
        }

    return {name: row(name, seeds) for name, seeds in scores.items()}
