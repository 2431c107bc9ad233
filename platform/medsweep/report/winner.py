"""The results table, and whether the winner leads its baselines and the runner-up by more than noise."""

import math
from dataclasses import dataclass
from statistics import fmean

from medsweep.journal.facts import PAPER
from medsweep.journal.ranking import Ranking, mean_metrics
from medsweep.journal.state import MODEL_ROW, PAPER_ROW, WINNER_ROW, SweepState
from medsweep.pages.blocks import Block, Cell, Chart, Finding, Table
from medsweep.pages.intervals import Estimate, interval_chart
from medsweep.pages.significance import BEHIND, SHOWN, Difference, corrected, spread, verdict, welch
from medsweep.pages.tables import cell_text, with_interval
from medsweep.report.rows import registered_row, resampled_unit, result_notes, settings_table, untrained_note


@dataclass(frozen=True)
class _Lead:
    over: str
    found: Difference
    p: float | None  # corrected

    @property
    def verdict(self) -> str:
        return verdict(self.found.mean, self.p)


def section(state: SweepState) -> list[Block]:
    if not (state.chosen and state.results):
        return [Finding(_leader_so_far(state))]
    split = "test" if "test" in state.results else "validation"
    result = state.results[split].rows[WINNER_ROW]
    name = f"The {PAPER_ROW}" if state.chosen.candidate == PAPER else f"Configuration {state.chosen.candidate}"
    score, seeds = with_interval(fmean(result["values"]), result["interval"]), len(result["values"])
    headline = f"{name} won, with a {split} {state.objective} of {score}" + f", as a mean of {seeds} seeds" * (
        seeds > 1
    )
    blocks: list[Block] = [_chart(state, split), Finding(f"{headline}."), *map(Finding, registered_row(state))]
    if reason := result.get("why_no_interval"):
        blocks.append(Finding(f"That score has no interval: {reason}."))
    blocks += map(Finding, result_notes(state))
    leads = _leads(state, split)
    blocks += [Finding(sentence) for sentence in (*_verdicts(leads), *_against_the_runner_up(state))]
    if not leads:
        advice = "--confirm 3 adds the paper's configuration, if there is one. " * (not state.confirmations)
        advice += "A comparison sets it beside other methods."
        blocks.append(Finding(f"No baseline was run, so nothing here says that it is better than one. {advice}"))
    if split == "validation":
        blocks.append("The test split has not been opened. Validation chose the winner, and so flatters it.")
    if len(result["values"]) < 2:
        blocks.append("The winner has one seed, so its noise over seeds is unknown. Run again with --confirm 3.")
    blocks.append(results_table(state))
    if leads:
        blocks.append(_leads_table(state, split, leads))
    if state.winning_settings:
        header, *rows = settings_table(state.winning_settings)
        blocks.append(Table("winner", "The winner's swept settings. The record below has every digit.", header, rows))
    return blocks


def _chart(state: SweepState, split: str) -> Chart:
    rows = state.results[split].rows
    labels = {MODEL_ROW: f"{MODEL_ROW} (the registered model)"} if state.exported else {}
    estimates = [
        Estimate(labels.get(name, name), row["values"], row["interval"], name in (WINNER_ROW, MODEL_ROW))
        for name, row in rows.items()
    ]
    caption = (
        f"A point is the mean over seeds, a tick one seed, and a line the 95% interval over {resampled_unit(state)}."
    )
    direction = "higher" if state.created.direction == "max" else "lower"
    return interval_chart("results", caption, f"{split} {state.objective} ({direction} is better)", estimates)


def _leader_so_far(state: SweepState) -> str:
    if not (leaders := Ranking(state).leaders()):
        return "There is no winner yet, and no trial has a score."
    best = leaders[0]
    return (
        f"There is no confirmed winner yet. {best.id} leads, with a validation {state.objective} of "
        f"{best.score:.3f}{untrained_note(best)} at step {best.scored_at:,}. Part of such a lead is luck."
    )


def results_table(state: SweepState) -> Table:
    rows: list[list[Cell]] = []
    for split in (split for split in ("test", "validation") if split in state.results):
        for name, row in state.results[split].rows.items():
            values, ends = row["values"], row["interval"] or [None, None]
            rows.append([name, split, fmean(values), spread(values), len(values), *ends, row.get("why_no_interval")])
    caption = (
        f"Mean and standard deviation over seeds, and the mean's 95% bootstrap interval over {resampled_unit(state)}."
    )
    header = ["model", "split", state.objective, "sd", "seeds", "low", "high", "why no interval"]
    return _with_reasons("results", caption, header, rows, state.objective)


def _leads_table(state: SweepState, split: str, leads: list[_Lead]) -> Table:
    counts_patients = any(row["paired_error"] is not None for row in state.results[split].rows.values())
    noise = f"seeds and over paired {resampled_unit(state)}" if counts_patients else "seeds alone"
    caption = f"The winner's lead on the {split} split, where more is better."
    if any(lead.p is not None for lead in leads):
        caption += (
            f" The 95% interval counts the noise over {noise}. p is corrected for these comparisons, and for the "
            "choice among finalists."
        )
    rows: list[list[Cell]] = [
        [lead.over, lead.found.mean, lead.found.low, lead.found.high, lead.p, lead.verdict, lead.found.why_no_p]
        for lead in leads
    ]
    return _with_reasons("leads", caption, ["over", "lead", "low", "high", "p", "verdict", "why no p"], rows, "lead")


def _with_reasons(name: str, caption: str, header: list[str], rows: list[list[Cell]], estimate: str) -> Table:
    """The last column holds reasons, and is left out if there are none."""
    end = None if any(row[-1] for row in rows) else -1
    return Table(name, caption, header[:end], [row[:end] for row in rows], estimate=estimate)


def _leads(state: SweepState, split: str) -> list[_Lead]:
    assert state.chosen
    rows, ranking = state.results[split].rows, Ranking(state)
    itself = (WINNER_ROW, MODEL_ROW, PAPER_ROW if state.chosen.candidate == PAPER else "")
    ours = [ranking.merit(value) for value in rows[WINNER_ROW]["values"]]
    found = {}
    for name, row in rows.items():
        if name not in itself:
            patients = row["paired_error"], row.get("paired_degrees"), row.get("why_no_paired_error")
            theirs = [ranking.merit(value) for value in row["values"]]
            found[name] = welch(ours, theirs, *patients, theirs_is_seeded=row["is_seeded"])
    # A lucky seed is lucky on every split, so the test does not undo the choice of the best finalist.
    chosen_among = len({state.chosen.candidate, *ranking.contenders()})
    return [
        _Lead(name, lead, min(1.0, p * chosen_among) if p is not None and lead.mean > 0 else p)
        for (name, lead), p in zip(found.items(), corrected([*found.values()]), strict=True)
    ]


def _verdicts(leads: list[_Lead]) -> list[str]:
    sentences: dict[tuple[str, str], list[str]] = {}
    for lead in leads:
        mean, reason = lead.found.mean, lead.found.why_no_p
        not_shown = "A lead is not shown over" if mean > 0 else "It has no lead over"
        opening = {SHOWN: "Its lead is shown over", BEHIND: "It is shown to be behind"}.get(lead.verdict, not_shown)
        ending = f" There is no test: {reason}." if reason else ""
        sentences.setdefault((opening, ending), []).append(f"{lead.over} ({'+' * (mean > 0)}{cell_text(mean)})")
    return [f"{opening}: {', '.join(names)}.{ending}" for (opening, ending), names in sentences.items()]


def _against_the_runner_up(state: SweepState) -> list[str]:
    assert state.chosen
    ranking = Ranking(state)
    finalists = {name: [ranking.merit(t.score) for t in seeds] for name, seeds in ranking.finalists().items()}
    ours, may_win = finalists.pop(state.chosen.candidate, []), ranking.contenders()
    may_win = {name: seeds for name, seeds in may_win.items() if state.goal.is_met(mean_metrics(seeds))}
    rivals = {name: seeds for name, seeds in finalists.items() if len(seeds) > 1 and name in may_win}
    if state.folds or not (ours and rivals):  # folds share their patients, so no simple test fits them
        return []
    name = next(iter(rivals))
    lead = welch(ours, rivals[name])
    if lead.p is None:
        return []
    is_shown = verdict(lead.mean, lead.p * math.comb(len(rivals) + 1, 2)) == SHOWN  # any pair might have come first
    outcome = "is shown, against the noise over seeds alone" if is_shown else "is not shown"
    return [f"On validation, its lead of {cell_text(lead.mean)} over the runner-up, {name}, {outcome}."]
