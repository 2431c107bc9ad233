"""The best of a search owes part of its lead to luck, so finalists are trained again on fresh seeds."""

from collections.abc import Iterator

from medsweep.errors import NoWinner
from medsweep.journal.facts import GIVEN, PAPER, Chosen, Drawn
from medsweep.journal.ranking import Ranking
from medsweep.journal.state import SweepState
from medsweep.plan.plan import Plan
from medsweep.space.configs import config_values
from medsweep.space.seeds import confirmation_seed
from medsweep.storage.failures import for_log


def missing_confirmations(plan: Plan, state: SweepState) -> Iterator[Drawn]:
    """Earlier finalists stay in the running, and every candidate gets the same seeds."""
    confirmations = state.confirmations
    seeds = max([plan.budget.seeds, *map(len, confirmations.values())])
    configs = {candidate: trials[0].drawn.config for candidate, trials in confirmations.items()}
    finalists = {trial.id: trial.drawn.config for trial in Ranking(state).leaders()[: plan.budget.finalists]}
    if not plan.budget.trials:
        finalists[GIVEN] = config_values(plan.sample_config(0))
    if not (configs or finalists):
        raise _nothing_to_choose(state)
    paper = plan.paper_values if seeds else None
    for candidate, config in finalists.items():
        if config not in (paper, *configs.values()):  # on the same seeds, it would only repeat the other
            configs[candidate] = config
    if paper is not None:
        configs.setdefault(PAPER, paper)
    for candidate, config in configs.items():
        for number in range(len(confirmations.get(candidate, [])), seeds):
            yield Drawn(f"{candidate}-seed{number}", config, confirmation_seed(plan.seed, number), candidate=candidate)


def choose_winner(state: SweepState) -> Chosen:
    if not (winner := Ranking(state).winner()):
        raise _nothing_to_choose(state)
    return winner


def _nothing_to_choose(state: SweepState) -> NoWinner:
    broken = [trial for trial in state.trials.values() if trial.state in ("diverged", "failed")]
    example = f" {broken[0].id} {broken[0].state}: {for_log(broken[0].error, state.created.name)}" if broken else ""
    advice = "\nOnce that is fixed, add --retry-failed." * any(trial.state == "failed" for trial in broken)
    return NoWinner(
        f"There is no winner: {len(broken)} of {len(state.trials)} trials diverged or failed.{example}{advice}"
    )
