"""The best of a search owes part of its lead to luck, so finalists are trained again on fresh seeds, or on folds."""

from medsweep.errors import NoWinner
from medsweep.journal.facts import GIVEN, PAPER, Chosen, Drawn
from medsweep.journal.ranking import Ranking, mean_metrics
from medsweep.journal.state import SweepState
from medsweep.plan.plan import Plan
from medsweep.space.configs import Values
from medsweep.space.seeds import confirmation_seed, fold_seed
from medsweep.storage.failures import for_log


def missing_folds(plan: Plan, state: SweepState) -> list[Drawn]:
    """Fold by fold, so that a worker's trials share their data."""
    count = state.fold_count
    candidates = _candidates(plan, state, with_paper=True) if count else {}
    wanted = (
        Drawn(f"{name}-fold{fold}of{count}", config, fold_seed(plan.seed, fold), candidate=name, fold=[fold, count])
        for fold in range(count)
        for name, config in candidates.items()
    )
    return [drawn for drawn in wanted if drawn.trial not in state.trials]


def missing_confirmations(plan: Plan, state: SweepState) -> list[Drawn]:
    """Every candidate gets the same seeds. Where folds have chosen, only their best and the paper's need any."""
    confirmations = state.confirmations
    seeds = max([plan.budget.seeds, bool(state.folds), *map(len, confirmations.values())])
    candidates = _candidates(plan, state, with_paper=bool(seeds))
    if state.folds:
        best = _best_within_bounds(state)
        candidates = {name: config for name, config in candidates.items() if name in (best, PAPER)}
    return [
        Drawn(f"{name}-seed{number}", config, confirmation_seed(plan.seed, number), candidate=name)
        for name, config in candidates.items()
        for number in range(len(confirmations.get(name, [])), seeds)
    ]


def choose_winner(state: SweepState) -> Chosen:
    _best_within_bounds(state)
    winner = Ranking(state).winner()
    assert winner
    return winner


def _candidates(plan: Plan, state: SweepState, with_paper: bool) -> dict[str, Values]:
    """Earlier finalists stay in the running, and so do the winners of the sweeps that this one builds on."""
    configs = {name: trials[0].drawn.config for name, trials in (state.folds | state.confirmations).items()}
    leaders = Ranking(state).leaders()
    finalists = {t.id: t.drawn.config for n, t in enumerate(leaders) if n < plan.budget.finalists or t.drawn.winner_of}
    if not plan.budget.trials:
        finalists[GIVEN] = plan.sample.config(0)
    if not (configs or finalists):
        raise _nothing_to_choose(state)
    paper = plan.paper_values if with_paper else None
    for candidate, config in finalists.items():
        if config not in (paper, *configs.values()):  # on the same seeds, it would only repeat the other
            configs[candidate] = config
    if paper is not None:
        configs.setdefault(PAPER, paper)
    return configs


def _best_within_bounds(state: SweepState) -> str:
    ranking = Ranking(state)
    if (best := ranking.best_contender()) is None:
        raise _nothing_to_choose(state)
    means = mean_metrics(ranking.contenders()[best])
    if missed := [bound for bound in state.goal.bounds if not bound.is_met(means)]:
        has = ", ".join(
            f"{one.metric} {means[one.metric]:.4g}" if one.metric in means else f"no {one.metric}" for one in missed
        )
        raise NoWinner(
            f"There is no winner: no finalist meets {' and '.join(map(str, missed))}. The nearest, {best}, has {has}. "
            f"`medsweep report {state.created.name}` draws what was reached. "
            "Ease the bound, or give more --trials or --steps."
        )
    return best


def _nothing_to_choose(state: SweepState) -> NoWinner:
    broken = [trial for trial in state.trials.values() if trial.state in ("diverged", "failed")]
    example = f" {broken[0].id} {broken[0].state}: {for_log(broken[0].error, state.created.name)}" if broken else ""
    advice = "\nOnce that is fixed, add --retry-failed." * any(trial.state == "failed" for trial in broken)
    return NoWinner(
        f"There is no winner: {len(broken)} of {len(state.trials)} trials diverged or failed.{example}{advice}"
    )
