"""What a sweep says before it trains, and when it is over."""

from pathlib import Path
from typing import TYPE_CHECKING

from medsweep import settings
from medsweep.console import say, say_table
from medsweep.journal.facts import PAPER
from medsweep.journal.state import SweepState
from medsweep.report.commands import leaderboard_link, load_line
from medsweep.report.finalist_rows import exact_tables, finalists_table
from medsweep.report.head_rows import heads_table, heads_title
from medsweep.report.rows import cohort_size, named_settings, other_metrics_table, results_table, tally, title_of
from medsweep.report.search_notes import search_notes, search_text
from medsweep.storage.failures import for_log
from medsweep.storage.folder import Folder
from medsweep.storage.layout import REPORT

if TYPE_CHECKING:
    from medsweep.plan.plan import Plan


def print_heading(plan: "Plan", state: SweepState, sweep: Folder, is_new: bool) -> None:
    budget, manifest = plan.budget, plan.data.manifest
    confirmation = f"the best {budget.finalists} again on {budget.seeds} seeds" if budget.seeds else "no confirmation"
    if state.fold_count or plan.options.folds:
        confirmation = f"the best {budget.finalists} again on {plan.options.folds or state.fold_count} folds"
    say(f"Sweep {state.created.name}" + ("" if is_new else f", resumed with {tally(state.trials.values())}"))
    say(f"  code     {Path(__file__).parents[1]}")
    say(f"  data     {manifest.name} ({manifest.digest[:8]}), {cohort_size(manifest)}")
    if concept_map := manifest.settings.get("concept_map"):
        say(f"  concepts {concept_map}")
    if plan.parent:
        say(f"  starts   from {plan.parent.name}. {' '.join(plan.parent_notes)}")
    say(f"  storage  {sweep}")
    say(f"  tracker  {settings.tracking_uri()}")
    trials, rungs = f"{budget.trials} trial{'s' * (budget.trials > 1)}", ", ".join(map(str, budget.rungs))
    say(f"  budget   {trials}, scored at steps {rungs}; {confirmation}")
    print_search(plan, state)
    if budget.exact_rows:
        say(f"  exact    scores of every finalist from {budget.exact_rows:,} rows, which can take hours of a core each")
    if budget.seeds and plan.recipe.paper is not None and plan.paper_values is None:
        size = named_settings(plan.compared_at)
        say(f"The paper's configuration does not exist at {size}, so it is not among the finalists.")
    if (plan.workers or 1) > 1 and not plan.recipe.check_workers:
        say(f"{plan.recipe.name} does not share its batch through `Replicas`, so its devices all do the same work.")


def print_search(plan: "Plan", state: SweepState) -> None:
    from medsweep.driver.search import earlier_winners  # late, since `status` needs no searcher

    say(f"  search   {search_text(state)}")
    allowed = [sweep for sweep, _ in earlier_winners(plan, state)]
    for lesson in state.lessons:
        learns = f"{len(lesson.configs):,} trials of {lesson.sweep}"
        if plan.search not in ("gp", "tpe"):
            learns = f"{lesson.sweep}, though only gp and tpe learn from its trials"
        winner = "is outside this space"
        if lesson.sweep in allowed:
            winner = "is tried first" if allowed.index(lesson.sweep) < plan.budget.trials else "needs more --trials"
        say(f"  builds   on {learns}; its winner {winner}")
    if refusals := plan.sample.refusals:
        tried = len(refusals) + len(plan.sample.configs)
        say(f"{len(refusals):,} of {tried:,} sampled configurations cannot train, and are drawn again. One of them:")
        say(f"  {refusals[0]}")


def print_tables(state: SweepState) -> None:
    finalists = finalists_table(state) if len(state.folds or state.confirmations) > 1 else []
    titled = [("", finalists), (title_of(state), results_table(state)), ("", other_metrics_table(state))]
    titled.append((heads_title(state), heads_table(state)))
    for title, rows in [*titled, *exact_tables(state).items()]:
        if len(rows) > 1:
            say(f"\n{title}" if title else "")
            say_table(rows)


def print_outcome(state: SweepState, sweep: Folder) -> None:
    assert state.chosen
    winner = "the paper's configuration" if state.chosen.candidate == PAPER else state.chosen.candidate
    values = named_settings(state.winning_settings)
    say(f"\nSearch: {tally(state.search_trials)}")
    for note in search_notes(state):
        say(note)
    if state.out_of_time:
        say("--time-limit ended the search early. With a longer one, or none, the same command draws the rest.")
    if broken := [trial for trial in state.trials.values() if trial.state in ("diverged", "failed")]:
        say(f"{broken[0].id} {broken[0].state}: {for_log(broken[0].error, state.created.name, last_line_only=True)}")
    say(f"Winner: {winner}  {values}")
    print_tables(state)
    say()
    name = state.created.name
    if (sweep / REPORT).exists("report.html"):
        say(f"Report: {sweep / REPORT}/report.html")
    say(f"`medsweep report {name}` writes the report to a folder, and `medsweep export {name} --out DIR` the study.")
    if state.experiment_id:
        served = "" if settings.has_server() else f", once `medsweep ui {name}` has let your browser in"
        say(f"Leaderboard{served}:\n  {leaderboard_link(state, state.experiment_id)}")
    _print_model(state, sweep)


def _print_model(state: SweepState, sweep: Folder) -> None:
    assert state.chosen
    if "test" not in state.results:
        say("This winner has not seen the test split. Run the sweep without --no-test to test and register it.")
        return
    say(f"Openings of this test split, by all sweeps in this storage: {state.results['test'].openings}.")
    if not state.exported:
        say(f"No model is registered. The winner's weights are in {sweep}/checkpoints/{state.chosen.model_trial}.")
        return
    name = state.created.name
    say(registration(state) if state.registered else f"To register the model, run `medsweep sync {name}`.")
    say(f"Run the model with `medsweep predict {name} INPUT --out FOLDER`, or load it with:")
    say(f"  {load_line(state)}")


def registration(state: SweepState) -> str:
    assert state.registered
    if state.registered.is_deleted:
        return f"{state.registered.model_uri} was deleted from MLflow, and stays deleted."
    return f"Registered {state.registered.model_uri}. {state.registered.champion}"
