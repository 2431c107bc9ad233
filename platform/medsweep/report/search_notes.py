"""Sentences on how a search went: what it skipped, and whether its trials were too short or too long."""

from collections import Counter
from statistics import fmean, median, stdev

from medsweep.journal.ranking import Ranking, mean_metrics
from medsweep.journal.state import WINNER_ROW, SweepState

_LEAST_CHANGE = 0.002  # as a share of the score, where seeds do not show more noise
_LEAST_FALL = 0.02
_MOST_CURVES = 5


def search_text(state: SweepState) -> str:
    identity = state.created.identity
    text = f"{identity['search']}, with {identity.get('scheduler', 'stopping')} ASHA"
    return text + "".join(f"; only among trials with {bound}" for bound in state.goal.bounds)


def search_notes(state: SweepState) -> list[str]:
    notes, trials = [], state.search_trials
    if state.is_exhausted:
        notes.append(f"The search ended early: it has no other configuration than these {len(trials):,}.")
    if invalid := sum(trial.drawn.invalid for trial in trials):
        notes.append(f"Draws that were not valid, and were drawn again: {invalid:,}.")
    for sweep, count in Counter(trial.reused_from for trial in state.trials.values() if trial.reused_from).items():
        notes.append(f"Trials that took stored steps from {sweep}, and did not train them again: {count:,}.")
    for trial in trials:
        if trial.drawn.winner_of:
            outcome = "won again" if state.chosen and state.chosen.candidate == trial.id else "is " + trial.id
            notes.append(f"The winner of {trial.drawn.winner_of} {outcome}.")
    return notes


def winner_notes(state: SweepState) -> list[str]:
    if not state.chosen:
        return []
    notes, goal = [], state.goal
    if state.folds:
        notes.append(f"The winner was chosen on {state.fold_count} folds of the training and validation patients.")
    for split, evaluated in state.results.items():
        metrics = evaluated.rows[WINNER_ROW]["metrics"]
        for bound in (bound for bound in goal.bounds if bound.metric in metrics):
            verb = "meets" if bound.is_met(metrics) else "does not meet"
            notes.append(f"On {split}, the winner {verb} {bound}, with {metrics[bound.metric]:.4g}.")
    if peak := earlier_peak(state):
        trial = state.trials[state.chosen.candidate]
        notes.append(
            f"The winner got worse with training: in the search, its {goal.objective} was "
            f"{trial.curve[peak][goal.objective]:.3f} at step {peak:,} and {trial.score:.3f} at step "
            f"{trial.scored_at:,}. Its model is of the last step, so try a new sweep with --steps {peak}."
        )
    return notes


def earlier_peak(state: SweepState) -> int | None:
    """The rung at which the winner was clearly better than at its end, if there is one."""
    goal, trial = state.goal, state.trials.get(state.chosen.candidate) if state.chosen else None
    if not (trial and trial.curve and trial.score is not None):
        return None
    peak, metrics = max(trial.curve.items(), key=lambda item: goal.merit(item[1]))
    fall = goal.sign * (metrics[goal.objective] - trial.score)
    return peak if fall > max(2 * _noise(state), _LEAST_FALL * abs(metrics[goal.objective])) else None


def why_more_steps(state: SweepState) -> str | None:
    goal, rungs = state.goal, state.created.identity["rungs"]
    best = [trial for trial in Ranking(state).leaders() if trial.state == "completed"][:_MOST_CURVES]
    if not best or earlier_peak(state):
        return None
    rows = state.results["validation"].rows if "validation" in state.results else {}
    untrained = [fmean(row["values"]) for name, row in rows.items() if name.startswith("untrained")]
    untrained += [best[0].untrained_score] if best[0].untrained_score is not None else []
    trained = fmean(rows[WINNER_ROW]["values"]) if rows else mean_metrics(best[:1])[goal.objective]
    if any(goal.sign * (trained - score) <= 0 for score in untrained):
        return "Nothing beats the untrained model"
    curves = [trial.curve for trial in best if len(rungs) > 1 and rungs[-2] in trial.curve]
    gains = [goal.sign * (curve[rungs[-1]][goal.objective] - curve[rungs[-2]][goal.objective]) for curve in curves]
    if gains and median(gains) > max(_noise(state), _LEAST_CHANGE * abs(trained)):
        return f"The best trials were still improving, by {median(gains):.3g} from step {rungs[-2]:,} to {rungs[-1]:,}"
    return None


def _noise(state: SweepState) -> float:
    """The winner's deviation over seeds, or 0 if it has one."""
    scores = state.winner_scores("validation")
    return stdev(scores) if len(scores) > 1 else 0
