"""`pyfunc.predict` of an exported DGP-VAE on made-up rows, beside its gridding and its network alone.

The model has the shipped sweep's inputs and the paper's widths. The baseline is the model's own gridding and
network, given ready arrays: it reads no table, checks nothing and builds no table. Its latents must equal the model's.
"""

import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import torch
from mlflow.pyfunc import load_model

from benchmarks.timing import alternate, new_parser, spread, write_json
from medsweep.export.model import export_model
from medsweep.export.standalone import network_runner
from medsweep.space.configs import config_values
from medsweep.space.space import Space
from medsweep.storage.layout import model_folder, open_folder
from medsweep_datasets import Shards
from medsweep_datasets.icu.gridding import batches_of_stays, inputs_of_stays
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.static_input import StaticInput
from medsweep_datasets.icu.table.prepare import prepare
from medsweep_models import dgpvae
from medsweep_models.icu.causal_rows import in_blocks
from sweeps.dgpvae_hirid import sweep

CPU = torch.device("cpu")
VARIABLES = [f"v{number}" for number in range(18)]
MEASURED = 0.3  # the share of cells that hold a value
TRAINING_STAYS = 120


def made_up_rows(stays: int, rows_each: int) -> pd.DataFrame:
    """About a row an hour, with a static number and a static category."""
    random, stay = np.random.default_rng(0), np.arange(stays).repeat(rows_each)
    values = random.normal(80, 10, (len(stay), len(VARIABLES)))
    rows = pd.DataFrame(np.where(random.random(values.shape) < MEASURED, values, np.nan), columns=VARIABLES)
    minutes = np.sort(random.integers(0, rows_each * 60, (stays, rows_each))).ravel()
    static = {"age": random.integers(20, 90, stays)[stay], "sex": random.choice(["f", "m"], stays)[stay]}
    return rows.assign(stay=np.char.add("S", stay.astype(str)), minute=minutes, **static)


def exported_model(scratch: Path) -> Path:
    rows = made_up_rows(TRAINING_STAYS, 48)
    rows.drop(columns=["age", "sex"]).to_parquet(scratch / "rows.parquet")
    static = rows[["stay", "age", "sex"]].drop_duplicates().assign(died=np.arange(TRAINING_STAYS) % 2)
    static.to_parquet(scratch / "static.parquet")
    prepare(
        scratch / "rows.parquet",
        scratch / "shards",
        static=[scratch / "static.parquet"],
        stay="stay",
        time="minute",
        label="died",
    )
    data, fixed = Shards(scratch / "shards"), Space(dgpvae.Config, sweep.space).fixed
    config = dgpvae.Config(**fixed)
    trial, stored = dgpvae.RECIPE.build(config, data, 0, CPU), open_folder(scratch / "sweep")
    trial.step()
    assert dgpvae.RECIPE.inference
    inference, score = dgpvae.RECIPE.inference(trial), trial.score("validation").metrics["auroc"]
    export_model(inference, config_values(config), data.manifest, stored, "only", "auroc", score, ())
    return Path(str(model_folder(stored, "only")))


def baseline(folder: Path, rows: pd.DataFrame) -> tuple[Callable[[], np.ndarray], Callable[[np.ndarray], np.ndarray]]:
    """The gridding, and the network that takes its result."""
    settings = json.loads((folder / "artifacts/settings.json").read_bytes())
    grid = replace(Grid.from_dict(settings["grid"]), min_steps=1)
    network, by_stay = network_runner(str(folder / "artifacts/network.onnx"), ""), rows.groupby("stay", sort=False)
    minutes, values = rows["minute"].to_numpy(float), np.ascontiguousarray(rows[grid.names], np.float32)
    counts, lengths = by_stay.size().to_numpy(), grid.step_of(by_stay["minute"].max().to_numpy()) + 1
    encoders = {column: StaticInput(**fields).encode for column, fields in settings["static"].items()}
    static = np.hstack([[*map(encode, by_stay[column].first())] for column, encode in encoders.items()])
    steps = np.concatenate([np.arange(length) for length in lengths])

    def gridding() -> np.ndarray:
        batches = batches_of_stays(counts, lengths, len(grid.names))
        given = ((counts[stays], minutes[own], values[own], static[stays]) for stays, own in batches)
        return np.concatenate([inputs_of_stays(grid, settings["scaling"], *batch) for batch in given])

    return gridding, lambda inputs: in_blocks(network, inputs, steps, settings["look_back"])


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--stay-rows", type=int, nargs="+", default=[50, 1000], help="the rows of each stay")
    parser.add_argument("--rounds", type=int, default=3)
    options, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = exported_model(Path(scratch))
        model = load_model(str(folder))
        for rows_each in options.stay_rows:
            rows = made_up_rows(options.rows // rows_each, rows_each)
            results[rows_each] = compare(model, folder, rows, options.rounds)
    write_json(options.json, results)


def compare(model: Any, folder: Path, rows: pd.DataFrame, rounds: int) -> dict:
    gridding, network = baseline(folder, rows)
    inputs = gridding()
    np.testing.assert_array_equal(model.predict(rows).iloc[:, 2:], network(inputs))
    jobs = {"predict": lambda: model.predict(rows), "gridding": gridding, "network": lambda: network(inputs)}
    seconds = alternate(jobs, rounds, CPU)
    ratios = [whole / (grid + net) for whole, grid, net in zip(*seconds.values(), strict=True)]
    parts = ", ".join(f"{name} {median(times):.2f} s" for name, times in seconds.items())
    print(f"{len(rows):,} rows of {rows['stay'].nunique():,} stays: {parts}; {spread(ratios, 2)} times the latter two")
    return {"seconds": seconds, "times the baseline": ratios}


if __name__ == "__main__":
    main()
