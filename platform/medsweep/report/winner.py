"""The results table, and whether the winner leads its baselines and the runner-up by more than noise."""

import math
from statistics import fmean

from medsweep.display.results import untrained_note, whole_setting
from medsweep.journal.facts import PAPER
from medsweep.journal.state import MODEL_ROW, PAPER_ROW, WINNER_ROW, SweepState
from medsweep.pages.blocks import Block, Cell, Code, Finding, Table
from medsweep.pages.tables import cell_text
from medsweep.significance import ALPHA, Difference, holm, spread, welch

_REAL, _NOISE, _BEHIND, _UNKNOWN = "real", "not real", "behind", "unknown"


def section(state: SweepState) -> list[Block]:
    if not (state.chosen and state.results):
        return [Finding(_leader_so_far(state))]
    split = "test" if "test" in state.results else "validation"
    result, config = state.results[split].rows[WINNER_ROW], state.trials[state.chosen.model_trial].settings
    name = f"The {PAPER_ROW}" if state.chosen.candidate == PAPER else f"Configuration {state.chosen.candidate}"
    interval = " [{}, {}]".format(*map(cell_text, result["interval"])) if result["interval"] else ""
    blocks: list[Block] = [
        Finding(f"{name} won, with a {split} {state.objective} of {cell_text(fmean(result['values']))}{interval}.")
    ]
    leads = _leads(state, split)
    blocks += [Finding(sentence) for sentence in (*_verdicts(leads), *_against_the_runner_up(state))]
    if not leads:
        advice = "A comparison sets it beside other methods."
        advice = (
            advice if state.confirmations else f"--confirm 3 adds the paper's configuration, if there is one. {advice}"
        )
        blocks.append(Finding(f"No baseline was run, so nothing here says that it is better than one. {advice}"))
    if split == "validation":
        blocks.append("The test split has not been opened. These patients chose the winner, so they flatter it.")
    if len(result["values"]) < 2:
        blocks.append("The winner has one seed, so its noise over seeds is unknown. Run again with --confirm 3.")
    if swept := [key for key in state.created.swept if key in config]:
        blocks.append(Code("\n".join(f"--set {key}={whole_setting(config[key])}" for key in swept)))
    blocks.append(_results_table(state))
    if leads:
        caption = (
            f"The winner's lead on the {split} split, where more is better. The 95% interval joins the noise over "
            "seeds and over paired patients. p is corrected for these comparisons, and for the choice among finalists."
        )
        blocks.append(Table("leads", caption, ["over", "lead", "low", "high", "p", "verdict"], leads))
    return blocks


def _leader_so_far(state: SweepState) -> str:
    if not (leaders := state.leaders()):
        return "There is no winner yet, and no trial has a score."
    best = leaders[0]
    return (
        f"There is no confirmed winner yet. {best.id} leads, with a validation {state.objective} of "
        f"{best.score:.3f}{untrained_note(best)} at step {best.scored_at:,}. Part of such a lead is luck."
    )


def _results_table(state: SweepState) -> Table:
    rows = [
        [name, split, fmean(row["values"]), spread(row["values"]), len(row["values"]), *(row["interval"] or [None] * 2)]
        for split in ("test", "validation")
        if split in state.results
        for name, row in state.results[split].rows.items()
    ]
    caption = "Mean and standard deviation over seeds, and the mean's 95% bootstrap interval over patients."
    return Table("results", caption, ["model", "split", state.objective, "sd", "seeds", "low", "high"], rows)


def _leads(state: SweepState, split: str) -> list[list[Cell]]:
    assert state.chosen
    rows = state.results[split].rows
    itself = (WINNER_ROW, MODEL_ROW, PAPER_ROW if state.chosen.candidate == PAPER else "")
    ours = [state.merit(value) for value in rows[WINNER_ROW]["values"]]
    rivals = {name: row for name, row in rows.items() if name not in itself}
    found = [welch(ours, [*map(state.merit, row["values"])], row["paired_error"] or 0) for row in rivals.values()]
    # A lucky seed is lucky on every split, so the test does not undo the choice of the best finalist.
    chosen_among = len(state.confirmations) or len(state.search_trials)
    leads: list[list[Cell]] = []
    for (name, row), lead, p in zip(rivals.items(), found, holm([lead.p for lead in found]), strict=True):
        knows_seeds = len(ours) > 1 and (len(row["values"]) > 1 or not row["is_seeded"])
        if knows_seeds or row["paired_error"]:
            p = min(1.0, p * (chosen_among if lead.mean > 0 else 1))
            verdict = _verdict(lead, p) if knows_seeds or p >= ALPHA else _UNKNOWN
            leads.append([name, lead.mean, lead.low, lead.high, p, verdict])
        else:
            leads.append([name, lead.mean, None, None, None, _UNKNOWN])
    return leads


def _verdict(lead: Difference, p: float) -> str:
    return _NOISE if p >= ALPHA else _REAL if lead.mean > 0 else _BEHIND


def _verdicts(leads: list[list[Cell]]) -> list[str]:
    sentences: dict[str, list[str]] = {}
    for name, lead, *_, verdict in leads:
        assert isinstance(lead, float)
        opening = {
            _REAL: "Its lead is real, and more than noise, over",
            _NOISE: "Its lead is not real, being within noise, over" if lead > 0 else "It is no better than",
            _BEHIND: "It is worse, by more than noise, than",
            _UNKNOWN: "With one seed, it is unknown how it compares with",
        }[str(verdict)]
        sentences.setdefault(opening, []).append(f"{name} ({'+' * (lead > 0)}{cell_text(lead)})")
    return [f"{opening}: {', '.join(names)}." for opening, names in sentences.items()]


def _against_the_runner_up(state: SweepState) -> list[str]:
    assert state.chosen
    finalists = {name: [state.merit(t.score) for t in seeds] for name, seeds in state.finalists(unconfirmed=0).items()}
    ours = finalists.pop(state.chosen.candidate, [])
    rivals = {name: seeds for name, seeds in finalists.items() if len(seeds) > 1}
    if len(ours) < 2 or not rivals:
        return []
    name = max(rivals, key=lambda name: fmean(rivals[name]))
    lead = welch(ours, rivals[name])
    is_real = _verdict(lead, lead.p * math.comb(len(rivals) + 1, 2)) == _REAL  # any pair might have come first
    outcome = "is more than the noise over seeds" if is_real else "is not real: it is within the noise over seeds"
    return [f"On validation, its lead of {cell_text(lead.mean)} over the runner-up, {name}, {outcome}."]
