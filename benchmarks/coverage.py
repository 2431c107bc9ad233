"""How often a 95% interval holds the truth, and how often a method differs from its equal, on simulated scores.

python -m benchmarks.coverage [--runs 1000] [intervals] [comparisons] [reports]
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import torch
from numpy.random import Generator
from scipy import integrate
from scipy.special import ndtr, ndtri
from torch import Tensor

from benchmarks.timing import new_parser, write_json
from medsweep.comparison.results import Result
from medsweep.comparison.tables import tests_table
from medsweep.driver.stages.confirm import choose_winner
from medsweep.driver.stages.evaluate import result_rows
from medsweep.journal.facts import PAPER, Created, Drawn, Evaluated, Reported
from medsweep.journal.state import PAPER_ROW, WINNER_ROW, SweepState
from medsweep.pages.blocks import Finding
from medsweep.pages.significance import ALPHA
from medsweep.report import winner
from medsweep_models import Objective, Score
from medsweep_models.icu.probe import STATISTICS
from medsweep_models.metrics.bootstrap import patient_interval

DICE = Objective("dice", "max")
SHARED = 0.9  # of the variance of a stay's score, the part that is its patient's


def _sorted_auroc(stays: Mapping[str, Tensor]) -> Tensor:
    died = stays["label"].float()
    survivors_below = (1 - died).cumsum(-1)
    return (survivors_below * died).sum(-1).double() / (died.sum(-1) * survivors_below[:, -1])


def _sorted_average_precision(stays: Mapping[str, Tensor]) -> Tensor:
    risk, died = stays["log_odds"], stays["label"].float()
    is_first = torch.ones_like(stays["label"])  # of the copies of a stay, which are tied
    is_first[:, 1:] = risk[:, 1:] != risk[:, :-1]
    first = (is_first * torch.arange(risk.shape[1])).cummax(-1).values
    deaths = died.sum(-1, keepdim=True)
    hits = (deaths - died.cumsum(-1) + died).gather(-1, first)
    return (hits / (risk.shape[1] - first) * died).sum(-1).double() / deaths[:, 0]


# The product's statistics spend their time sorting. These need stays in order of risk, and are checked against them.
SORTED = {"auroc": _sorted_auroc, "average_precision": _sorted_average_precision}


def _ids(random: Generator, patient_of: Iterable[int]) -> list[str]:
    cohort = random.integers(2**60)  # ids seed the resampling
    return [f"{cohort}-{patient}" for patient in patient_of]


def _patient_of(random: Generator, patients: int, stays: int | None) -> np.ndarray:
    """With no number of stays, a patient has one to four."""
    return np.repeat(np.arange(patients), stays or random.integers(1, 5, patients))


def risks(random: Generator, deaths: int, survivors: int, stays: int | None, auroc: float) -> Score:
    """Normal risks of variance 1, higher for those who die, in rising order."""
    patient_of = _patient_of(random, deaths + survivors, stays)
    died = patient_of < deaths
    risk = random.normal(0, SHARED**0.5, deaths + survivors)[patient_of] + died * ndtri(auroc) * 2**0.5
    risk += random.normal(0, (1 - SHARED) ** 0.5, len(risk))
    order = risk.argsort()
    columns = {"log_odds": torch.tensor(risk[order]), "label": torch.tensor(died[order])}
    return Score({}, _ids(random, patient_of[order]), columns)


def true_average_precision(auroc: float, prevalence: float) -> float:
    shift = ndtri(auroc) * 2**0.5

    def precision_by_density(risk: float) -> float:
        hits, false_alarms = prevalence * ndtr(shift - risk), (1 - prevalence) * ndtr(-risk)
        return hits / (hits + false_alarms) * np.exp(-((risk - shift) ** 2) / 2) / (2 * np.pi) ** 0.5

    return integrate.quad(precision_by_density, shift - 8, shift + 8)[0]


def dices(random: Generator, patients: int, stays: int | None, mean: float, failures: float = 0) -> Score:
    """Beta-distributed, and so skewed near 1. A share of the patients, the `failures`, score 0."""
    patient_of, shape = _patient_of(random, patients, stays), (15 * mean, 15 * (1 - mean))
    dice = 0.75 * random.beta(*shape, patients)[patient_of] + 0.25 * random.beta(*shape, len(patient_of))
    dice *= (random.random(patients) >= failures)[patient_of]
    return Score({}, _ids(random, patient_of), {"dice": torch.tensor(dice)})


def coverage(objective: Objective, sample: Callable[[], Score], true: float, runs: int) -> float:
    """Of the intervals that are given, the share that holds the true value."""
    given = [ends for _ in range(runs) if (ends := patient_interval(objective, [sample()]))]
    return float(np.mean([low <= true <= high for low, high in given]))


def rank_coverage(
    random: Generator, metric: str, deaths: int, survivors: int, stays: int | None, auroc: float, runs: int
) -> float:
    sample, fast = partial(risks, random, deaths, survivors, stays, auroc), Objective(metric, "max", SORTED[metric])
    seeds = [sample()]
    ours, theirs = (patient_interval(of, seeds) or [] for of in (fast, Objective(metric, "max", STATISTICS[metric])))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    true = auroc if metric == "auroc" else true_average_precision(auroc, deaths / (deaths + survivors))
    return coverage(fast, sample, true, runs)


@dataclass(frozen=True)
class Noise:
    """Standard deviations in the Dice of two methods whose true means are equal."""

    seeds: float = 0.02
    other_seeds: float = 0.02  # the second method's
    methods: float = 0.0  # by which a method suits a patient, on every seed
    patients: int = 15
    stays: int = 1

    def cohort(self, random: Generator) -> tuple[list[str], np.ndarray]:
        patient_of = _patient_of(random, self.patients, self.stays)
        return _ids(random, patient_of), random.normal(0.8, 0.05, self.patients)[patient_of]

    def scores(self, random: Generator, ids: list[str], level: np.ndarray, luck: np.ndarray) -> list[Score]:
        """One for each seed's `luck`."""
        level = level + random.normal(0, self.methods, self.patients).repeat(self.stays)
        runs = level + luck[:, None] + random.normal(0, 0.015, (len(luck), len(ids)))
        return [Score({"dice": float(run.mean())}, ids, {"dice": torch.tensor(run)}) for run in runs]


NOISES = {
    "the same method, seeds' sd 0.02": Noise(),
    "the same method, seeds' sd 0": Noise(0, 0),
    "two methods that suit other patients": Noise(0.005, 0.005, 0.02),
    "the same, four stays a patient": Noise(0.005, 0.005, 0.02, stays=4),
    "two methods, one with steadier seeds": Noise(0.02, 0.002, 0.005),
}


def false_differences(random: Generator, noise: Noise, seeds: int, folds: int, runs: int) -> float:
    """The share of comparisons with p under 0.05, which is also that of differences' intervals that miss."""
    found = 0
    for _ in range(runs):
        cohorts, results = [noise.cohort(random) for _ in range(folds)], {}
        for method, deviation in (("first", noise.seeds), ("second", noise.other_seeds)):
            luck = random.normal(0, deviation, seeds)  # the same on every fold, which is the worst case
            results["", method] = Result([DICE], [noise.scores(random, *cohort, luck) for cohort in cohorts])
        table = tests_table("", "dice", results, "first")
        assert table
        p = table.rows[0][table.header.index("p (Holm)")]
        found += isinstance(p, float) and p < ALPHA
    return found / runs


def false_verdicts(random: Generator, noise: Noise, seeds: int, runs: int) -> tuple[float, float]:
    """The shares of reports that show a difference from a baseline, and a lead over the runner-up.

    Two finalists, the paper's configuration and a baseline without seeds are all equally good.
    """
    identity = {"objective": "dice", "source": "", "space": {}}
    created, baselines, runners_up = Created("", "", "", identity, "max", [], "simulated", ""), 0, 0
    for _ in range(runs):
        state, cohort = SweepState([created]), noise.cohort(random)
        luck = {name: random.normal(0, noise.seeds, seeds) for name in ("t0", "t1", PAPER)}
        for name, seed in product(luck, range(seeds)):
            score = 0.8 + luck[name][seed] + random.normal(0, 0.015 / noise.patients**0.5)
            state.apply(Drawn(f"{name}-{seed}", {}, seed, candidate=name))
            state.apply(Reported(f"{name}-{seed}", 1, "completed", metrics={"dice": score}))
        state.apply(chosen := choose_winner(state))
        rows = {WINNER_ROW: luck[chosen.candidate], PAPER_ROW: luck[PAPER], "baseline": np.zeros(1)}
        scores = {name: noise.scores(random, *cohort, of_seeds) for name, of_seeds in rows.items()}
        state.apply(Evaluated("test", result_rows(DICE, scores, unseeded=["baseline"])))
        shown = [
            block.text for block in winner.section(state) if isinstance(block, Finding) and "is shown" in block.text
        ]
        baselines += any("runner-up" not in text for text in shown)
        runners_up += any("runner-up" in text for text in shown)
    return baselines / runs, runners_up / runs


Row = tuple[str, str, Iterable[float]]  # its table's heading, its label and its shares


def intervals(random: Generator, runs: int) -> Iterator[Row]:
    heading = "Coverage of a mean, at a true Dice of 0.5, 0.8 and 0.9"
    for patients, stays in (*product((10, 15, 50), (1, 4)), (10, None)):
        samples = {mean: partial(dices, random, patients, stays, mean) for mean in (0.5, 0.8, 0.9)}
        shares = (coverage(DICE, sample, mean, runs) for mean, sample in samples.items())
        yield heading, f"{patients} patients, {stays or '1 to 4'} stays", shares
    heading = "At 0.8, where 5% of patients score 0, with 15, 50 and 100 patients"
    failing = (partial(dices, random, patients, 1, 0.8, 0.05) for patients in (15, 50, 100))
    yield heading, "", (coverage(DICE, sample, 0.76, runs) for sample in failing)
    for metric in SORTED:
        heading = f"Coverage of {metric}, where the true AUROC is 0.5, 0.7, 0.85 and 0.95"
        for deaths, survivors, stays in ((15, 30, 1), (15, 30, 4), (20, 100, 1), (30, 30, 4)):
            shares = (rank_coverage(random, metric, deaths, survivors, stays, a, runs) for a in (0.5, 0.7, 0.85, 0.95))
            yield heading, f"{deaths} died and {survivors} survived, {stays} stays", shares


def comparisons(random: Generator, runs: int) -> Iterator[Row]:
    heading = "Comparisons with p under 0.05, on 15 patients a fold: 1, 2, 3 and 5 seeds, and 3 seeds on 3 folds"
    for name, noise in NOISES.items():
        designs = ((1, 1), (2, 1), (3, 1), (5, 1), (3, 3))
        yield heading, name, (false_differences(random, noise, seeds, folds, runs) for seeds, folds in designs)


def reports(random: Generator, runs: int) -> Iterator[Row]:
    heading = "Reports that show a difference from a baseline, and over the runner-up, with 2, 3 and 5 seeds"
    for deviation in (0.02, 0.005):
        noise = Noise(deviation, methods=0.01)
        shares = (share for seeds in (2, 3, 5) for share in false_verdicts(random, noise, seeds, runs))
        yield heading, f"seeds' sd {deviation}", shares


def main() -> None:
    parts, parser = {part.__name__: part for part in (intervals, comparisons, reports)}, new_parser(__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of: {', '.join(parts)}. By default, all.")
    parser.add_argument("--runs", type=int, default=1000)
    options, tables = parser.parse_args(), dict[str, dict[str, list[float]]]()
    torch.set_num_threads(1)
    for part in options.parts or parts:
        for heading, label, shares in parts[part](np.random.default_rng(0), options.runs):
            if heading not in tables:
                print(heading)
            tables.setdefault(heading, {})[label] = row = list(shares)
            print(f"{label:58}", *(f"{share:6.1%}" for share in row), flush=True)
    write_json(options.json, tables)


if __name__ == "__main__":
    main()
