"""A comparison's scores and paired tests, for one measure."""

from collections.abc import Collection, Mapping
from statistics import fmean

from medsweep.comparison.results import Result
from medsweep.pages.blocks import Cell, Table
from medsweep.pages.significance import NOT_SHOWN, SHOWN, corrected, spread, verdict, welch
from medsweep_models.metrics.bootstrap import Interval, interval_of, paired_error

Results = Mapping[tuple[str, str], Result]  # by condition and method


def scores_table(
    name: str,
    measure: str,
    results: Results,
    tuning: Mapping[tuple[str, str], str],
    published: Mapping[str, Mapping[str, str]],
) -> Table | None:
    rows: list[dict[str, Cell]] = []
    for (condition, method), result in results.items():
        values, untrained = result.by_run(measure), result.by_run(f"{measure}_untrained")
        interval = interval_of(result.resamples(measure)) if values else Interval()
        low, high = interval.ends or (None, None)
        rows.append(
            {
                "condition": condition,
                "method": method,
                "mean": fmean(values) if values else None,
                "sd": spread(values),
                "runs": len(values),
                "low": low,
                "high": high,
                "untrained": fmean(untrained) if untrained else None,
                "published": published.get(method, {}).get(condition),
                "tuning": tuning[condition, method],
                "why no interval": interval.why_not,
            }
        )
    if not any(row["runs"] for row in rows):
        return None
    caption = f"Test {measure}: mean and standard deviation over runs, which are folds × seeds."
    if any(row["low"] is not None for row in rows):
        caption += f" The interval is at 95%, from a bootstrap over {_units(results)}, for these runs' mean."
    return _table(name, caption, rows, "mean")


def tests_table(name: str, measure: str, results: Results, reference: str) -> Table | None:
    """The reference method against each other one, under each condition."""
    pairs, differences, counts_patients = [], [], False
    for (condition, method), theirs in results.items():
        ours = results.get((condition, reference))
        if method != reference and ours and ours.by_run(measure) and theirs.by_run(measure):
            patients = paired_error(ours.resamples(measure), theirs.resamples(measure))
            counts_patients |= patients.error is not None or patients.why_not is not None
            pairs.append((condition, method, len(ours.by_seed(measure))))
            differences.append(welch(ours.by_seed(measure), theirs.by_seed(measure), *patients))
    rows: list[dict[str, Cell]] = [
        {
            "condition": condition,
            "method": reference,
            "minus": method,
            "difference": found.mean,
            "low": found.low,
            "high": found.high,
            "seeds": seeds,
            "p": found.p,
            "p (Holm)": p,
            "a difference is": NOT_SHOWN if verdict(found.mean, p) == NOT_SHOWN else SHOWN,
            "why no p": found.why_no_p,
        }
        for (condition, method, seeds), found, p in zip(pairs, differences, corrected(differences), strict=True)
    ]
    noise = f"seeds and over paired {_units(results)}" if counts_patients else "seeds alone, on this test split"
    caption = (
        f"Two-sided Welch tests of {measure}, with Holm's correction over this table. p and the 95% interval count "
        f"the noise over {noise}."
    )
    return _table(name, caption, rows, "difference", always=("p", "p (Holm)")) if rows else None


def _units(results: Results) -> str:
    return " or ".join(dict.fromkeys(result.unit for result in results.values()))


def _table(name: str, caption: str, rows: list[dict[str, Cell]], estimate: str, always: Collection[str] = ()) -> Table:
    """Without the columns that no row has."""
    header = [column for column in rows[0] if column in always or any(row[column] is not None for row in rows)]
    return Table(name, caption, header, [[row[column] for column in header] for row in rows], estimate=estimate)
