"""Made-up patients in HiRID's file layout.

Nine smooth concepts, one for each of the DGP-VAE paper's groups of variables, drive all 18 variables. The
levels of five of them over the first day drive mortality. The concepts are written beside the parts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from medsweep_datasets.errors import InputError
from medsweep_datasets.icu.hirid.general import SIMULATED_COLUMN
from medsweep_datasets.icu.hirid.variables import GRID
from medsweep_datasets.reader import Progress

MAX_STAYS = 1_000_000
STAYS_PER_PART = 136
STEPS_PER_DAY = 288
MAX_STEPS = 28 * STEPS_PER_DAY
NOISE = 0.25
BASE_LOG_ODDS = -2.8


@dataclass(frozen=True)
class Concept:
    length_scale: float  # in steps, of the covariance exp(-r² / 2ℓ²)
    log_odds: float = 0.0  # of death, for each unit of the first day's mean


CONCEPTS = {
    "cardiovascular": Concept(3, -1.2),
    "lungs": Concept(5, -1.0),
    "sedation": Concept(10, -0.6),
    "glucose": Concept(15),
    "clotting": Concept(40),
    "metabolic": Concept(20, 1.5),
    "inflammation": Concept(60, 0.7),
    "heart_medication": Concept(30),
    "pain_medication": Concept(12),
}

# Each variable as a function of its concept's noisy standard score. Levels and spreads follow the variable
# table of the HiRID-ICU-Benchmark (Yèche et al., 2021).
_VARIABLES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "vm1": ("cardiovascular", lambda z: 85 - 18 * z),
    "vm3": ("cardiovascular", lambda z: 120 + 27 * z),
    "vm4": ("cardiovascular", lambda z: 58 + 13 * z),
    "vm5": ("cardiovascular", lambda z: 79 + 17 * z),
    "vm13": ("cardiovascular", lambda z: 5.2 * np.exp(0.32 * z)),
    "vm20": ("lungs", lambda z: 100 - 2.6 * np.exp(-0.75 * z)),
    "vm28": ("sedation", lambda z: np.clip(np.round(-1.1 + 2.1 * z), -5, 4)),
    "vm62": ("lungs", lambda z: 23 * np.exp(-0.35 * z)),
    "vm136": ("metabolic", lambda z: 1.35 * np.exp(0.7 * z)),
    "vm146": ("metabolic", lambda z: 1.7 * np.exp(0.65 * z)),
    "vm172": ("clotting", lambda z: 1.2 * np.exp(0.33 * z)),
    "vm174": ("glucose", lambda z: 7.4 * np.exp(0.5 * z)),
    "vm176": ("inflammation", lambda z: 83 * np.exp(0.7 * z)),
    "pm41": ("heart_medication", lambda z: 0.3 * np.maximum(z - 0.5, 0)),
    "pm42": ("heart_medication", lambda z: 0.03 * np.maximum(z - 0.8, 0)),
    "pm43": ("heart_medication", lambda z: 0.01 * np.maximum(z - 1.0, 0)),
    "pm44": ("heart_medication", lambda z: 0.4 * np.maximum(z - 1.2, 0)),
    "pm87": ("pain_medication", lambda z: (z > 0.5).astype(float)),
}


def simulate(out: Path, stays: int, seed: int = 0, progress: Progress = lambda what, count: None) -> None:
    if not 1 <= stays <= MAX_STAYS:
        raise InputError(f"The number of stays must be between 1 and {MAX_STAYS:,}.")
    parts, truth = out / "imputed_stage" / "parquet", out / "concepts"
    parts.mkdir(parents=True)
    truth.mkdir()

    patients: list[dict[str, object]] = []
    for part, first in enumerate(range(1, stays + 1, STAYS_PER_PART)):
        ids = range(first, min(first + STAYS_PER_PART, stays + 1))
        general, series = zip(*(_simulate_stay(patient, seed) for patient in ids), strict=True)
        patients += general
        table = pd.DataFrame({name: np.concatenate([stay[name] for stay in series]) for name in series[0]})
        table[["patientid", "reldatetime", *GRID.names]].to_parquet(parts / f"part-{part}.parquet")
        table[["patientid", "reldatetime", *CONCEPTS]].to_parquet(truth / f"concepts-{part}.parquet")
        progress("stays simulated", len(patients))
    pd.DataFrame(patients).to_csv(out / "general_table.csv", index=False)


def _simulate_stay(patient: int, seed: int) -> tuple[dict[str, object], dict[str, np.ndarray]]:
    rng = np.random.default_rng([seed, patient])
    steps = int(np.clip(rng.lognormal(np.log(1.5 * STEPS_PER_DAY), 0.9), 36, MAX_STEPS))
    concepts = {name: _smooth_path(rng, steps, concept.length_scale) for name, concept in CONCEPTS.items()}
    variables = {
        name: level(concepts[concept] + NOISE * rng.standard_normal(steps))
        for name, (concept, level) in _VARIABLES.items()
    }
    risk = sum(concept.log_odds * concepts[name][:STEPS_PER_DAY].mean() for name, concept in CONCEPTS.items())
    status = "dead" if rng.random() < expit(BASE_LOG_ODDS + risk) else "alive"
    general = {
        "patientid": patient,
        "admissiontime": pd.Timestamp("2150-01-01") + pd.Timedelta(minutes=int(rng.integers(5_000_000))),
        "sex": rng.choice(["M", "F"]),
        "age": 5 * rng.integers(4, 19),
        "discharge_status": status if rng.random() > 0.01 else "",
        SIMULATED_COLUMN: "yes",
    }
    series = {name: values.astype(np.float32) for name, values in {**variables, **concepts}.items()}
    return general, {"patientid": np.full(steps, patient), "reldatetime": 300.0 * np.arange(steps), **series}


def _smooth_path(rng: np.random.Generator, steps: int, length_scale: float) -> np.ndarray:
    """Unit variance: half from the patient's own level, half from a Gaussian process around it."""
    width = length_scale / np.sqrt(2)
    margin = int(4 * width) + 1
    blurred = gaussian_filter1d(rng.standard_normal(steps + 2 * margin), width)[margin:-margin]
    return (rng.standard_normal() + blurred * np.sqrt(2 * np.sqrt(np.pi) * width)) / np.sqrt(2)
