"""A made-up ward's stays, and models of them as a sweep would store them."""

from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import torch

from medsweep.driver.stages.export import export_on
from medsweep.driver.stages.readout import assess_readout
from medsweep.space.configs import config_values
from medsweep.storage.checkpoints import save_checkpoint
from medsweep.storage.layout import open_folder
from medsweep.storage.results import save_readout
from medsweep.workers.devices import Placement
from medsweep.workers.messages import TrialSpec
from medsweep.workers.worker import WorkerContext
from medsweep_datasets import Shards
from medsweep_datasets.icu import physionet2012
from medsweep_datasets.icu.outcome import Outcome
from medsweep_datasets.icu.prepare import prepare
from medsweep_datasets.icu.preprocessing import Grid, Variable
from medsweep_datasets.icu.source import RawStay, StayFacts

CPU = torch.device("cpu")
WINDOW = 6
VARIABLES = (
    Variable("Temp", "°C", 20, 45),
    Variable("MAP", "mmHg", 5, 300),
    Variable("Creatinine", ""),
    Variable("Glucose", ""),
)
NAMES = [variable.name for variable in VARIABLES]


def rows(stays, hours=12, seed=0):
    """In the form that a model takes, with one measurement of each variable in the middle of every hour."""
    random, tables = np.random.default_rng(seed), []
    for stay, length in enumerate(np.broadcast_to(hours, stays)):
        levels = [37, 80, random.lognormal(0, 0.6), 130 * random.lognormal(0, 0.4)]
        values = levels * (1 + [0.02, 0.1, 0.1, 0.1] * random.normal(size=(length, 4)))
        tables.append(pd.DataFrame(values, columns=NAMES).assign(stay=f"S{stay}", minute=60 * np.arange(length) + 30))
    return pd.concat(tables, ignore_index=True)


def shards(folder, table, died, patients=None, variables=VARIABLES, **grid):
    """`died` and `patients` are by stay."""
    names = [variable.name for variable in variables]
    stays = [RawStay(id, own["minute"].to_numpy(float), own[names].to_numpy(), id) for id, own in table.groupby("stay")]
    source = replace(
        physionet2012.SOURCE,
        grid=Grid(variables, 60, **grid),
        window=WINDOW,
        series=WINDOW,
        probe_hours=WINDOW,
        concepts={"vital": names[:2], "laboratory": names[2:]},
        read_facts=lambda root: StayFacts(Outcome("death"), died, patients=patients or {}),
        read_stays=lambda root, dropped: iter(stays),
    )
    prepare(source, folder, folder / "shards")
    return Shards(folder / "shards")


def exported(recipe, config, data, folder, with_heads=False):
    """The folder of a briefly trained model. Exporting checks that the loaded model gives the trial's score."""
    trial, sweep = recipe.build(config, data, 0, CPU), open_folder(folder / "ward-sweep")
    for _ in range(3):
        trial.step()
    save_checkpoint(sweep, "t", 3, trial.state())
    objective = next(objective for objective in recipe.objectives if not objective.why_not_on(data))
    context = WorkerContext(recipe, data, objective, sweep, "cpu", Placement(1))
    score = trial.score("validation").metrics[objective.name]
    spec = TrialSpec("t", config_values(config), 0, 3, [3], 1)
    if with_heads:
        save_readout(sweep, "t", recipe.readout.fit(trial))
        assess_readout(context, spec, "test", False)
    *_, end_of_card = export_on(context, spec, score)
    sweep.write("models/t/MODEL_CARD.md", end_of_card.encode())
    return folder / "ward-sweep/models/t"


def loaded(folder):
    return mlflow.pyfunc.load_model(str(folder))
