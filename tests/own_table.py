"""A made-up hospital's export."""

from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pandas as pd

from medsweep_datasets.icu.predict import predict
from medsweep_datasets.icu.table.prepare import prepare
from medsweep_datasets.outputs import writing

LONG = {"stay": "Stay", "time": "Charted", "variable": "Item", "value": "Result"}
WIDE = {"stay": "Stay", "time": "Charted"}


def long_rows(stays=12, hours=10):
    """Two stays a patient, with three variables that follow one slow wave."""
    random, tables = np.random.default_rng(0), []
    for stay in range(stays):
        minutes = np.arange(0, 60 * hours, 40)
        wave = np.sin(minutes / 200 + random.uniform(0, 6))
        values = {"HR": 80 + 20 * wave, "Heart Output": 5 + wave, "pH": 7.35 - 0.1 * wave}
        admission = pd.Timestamp("2024-01-09 20:00") + pd.Timedelta(days=stay)
        table = pd.DataFrame({"Charted": admission + pd.to_timedelta(minutes, "min"), **values}).round(
            dict.fromkeys(values, 3)
        )
        table = table.melt("Charted", var_name="Item", value_name="Result")
        table = table[(random.random(len(table)) < 0.7) | (table.index == 0)]
        tables.append(table.assign(Stay=f"S{stay:02}", Patient=f"P{stay // 2}", Died=int(stay % 4 == 0)))
    return pd.concat(tables, ignore_index=True)


def widened(rows):
    """A variable measured twice at one time gets a second row."""
    keys = [name for name in rows if name not in ("Item", "Result")]
    rows = rows.assign(repeat=rows.groupby([*keys, "Item"]).cumcount())
    return rows.pivot(index=[*keys, "repeat"], columns="Item", values="Result").reset_index().drop(columns="repeat")


def prepared(folder, content, name="table.csv", **options):
    """`content` is a DataFrame, text or bytes. The shards are in folder/shards.

    A DataFrame's columns Patient and Died are left out unless the options give them a role.
    """
    if isinstance(content, pd.DataFrame):
        content = content.drop(columns=list({"Patient", "Died"} - set(map(str, options.values()))), errors="ignore")
    return prepare(saved(folder / name, content), folder / "shards", **options)


def saved(path, content):
    """`content` is text, bytes or a DataFrame, which is saved as the path's suffix says."""
    path.parent.mkdir(exist_ok=True)
    if not isinstance(content, pd.DataFrame):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".parquet":
        content.to_parquet(path)
    else:
        (content.to_excel if path.suffix == ".xlsx" else content.to_csv)(path, index=False)
    return path


def echoed(folder, raw, grid, source=None, columns=None, stage=None, **flags):
    """What `predict` says, and the rows that it hands a model of that grid."""
    settings = {"grid": asdict(grid), "columns": columns, "stage": stage, "usual": None, "static": {}, "output": None}
    echo = SimpleNamespace(settings=settings, predict=lambda rows: rows)
    with writing(folder / "predicted", "echo") as output:
        lines = predict(source, echo, raw, output, lambda what, count: None, **flags)
    return lines, pd.read_csv(folder / "predicted/latents.csv")
