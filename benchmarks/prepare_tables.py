"""The time and peak memory of `medsweep prepare table` on made-up rows, and how soon input past a limit is refused.

Each refusal runs with 2 GiB of address space at most. Linux only.
"""

import gzip
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import new_parser, write_json

PREPARE = [sys.executable, "-m", "medsweep", "prepare", "table", "raw", "--out=shards", "--stay=stay"]
WIDE = ["--time=minutes"]
LONG = [*WIDE, "--variable=item", "--value=value"]
ROWS_OF_A_STAY = 1000
CAP = 2 * 2**30

Write = Callable[[Path], list[str]]  # fills the folder `raw`, and gives the flags that read it


def three_files(rows: int, raw: Path) -> list[str]:
    """Wide vital signs, and long laboratory values and drugs. Rows are in order of time, so stays are interleaved."""
    random, stays = np.random.default_rng(0), rows // ROWS_OF_A_STAY
    for name, share in (("vitals", 0.4), ("labs", 0.4), ("drugs", 0.2)):
        count = int(rows * share)
        minutes = np.sort(random.integers(0, 48 * 60, count))
        table = pd.DataFrame({"stay": random.integers(0, stays, count), "minutes": minutes})
        values = ["hr", "map", "spo2", "temp"] if name == "vitals" else ["value"]
        table[values] = random.normal(80, 10, (count, len(values))).round(1)
        if name != "vitals":
            table["item"] = pd.Categorical.from_codes(random.integers(0, 20, count), [f"{name}{n}" for n in range(20)])
        table.to_csv(raw / f"{name}.csv", index=False)
    static = {"stay": range(stays), "age": random.integers(20, 90, stays), "died": random.random(stays) < 0.1}
    pd.DataFrame(static).to_csv(raw.parent / "static.csv", index=False)
    return [*LONG, "--static=static.csv", "--label=died"]


def one_stay(rows: int, raw: Path) -> list[str]:
    """18 variables on every row, over 340 days of one-minute steps."""
    table = pd.DataFrame(np.random.default_rng(0).normal(80, 10, (rows, 18)).round(1)).add_prefix("v")
    table.assign(stay=1, minutes=np.arange(rows) * 500_000 // rows).to_csv(raw / "stay.csv", index=False)
    return [*WIDE, "--step=1m"]


def repeated(piece: bytes, raw: Path) -> list[str]:
    """A small file that unpacks to 3 GiB."""
    block = gzip.compress(piece * (2**24 // len(piece)))
    (raw / "t.csv.gz").write_bytes(gzip.compress(b"stay,minutes,hr\n1,0,60\n") + block * 192)
    return WIDE


def grid(stays: int, variables: int, days: int, raw: Path) -> list[str]:
    stay, item = np.divmod(np.arange(stays * variables), variables)
    table = pd.DataFrame({"stay": stay, "minutes": days * 1440, "item": item, "value": 1})
    table.to_csv(raw / "t.csv", index=False)
    return [*LONG, "--step=1m"]


def huge_file(raw: Path) -> list[str]:
    with (raw / "t.csv").open("wb") as file:
        file.truncate(65 * 2**30)  # sparse, so it takes no space
    return WIDE


def many_files(raw: Path) -> list[str]:
    for number in range(10_001):
        (raw / f"{number}.csv").write_text("stay,minutes,hr\n1,0,60\n")
    return WIDE


def huge_workbook(raw: Path) -> list[str]:
    with zipfile.ZipFile(raw / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", b" " * 2**27)
    return WIDE


def static_table(columns: int, cell: str, raw: Path) -> list[str]:
    cells = {f"c{column}": [cell.format(stay // 2) for stay in range(1200)] for column in range(columns)}
    pd.DataFrame({"stay": range(1200), **cells}).to_csv(raw.parent / "static.csv", index=False)
    return [*grid(1200, 1, 0, raw), "--static=static.csv"]


def infinite_label(raw: Path) -> list[str]:
    (raw / "t.csv").write_text("stay,minutes,hr,y\n1,0,60,Infinity\n")
    return [*WIDE, "--label=y"]


LIMITS: dict[str, Write] = {
    "a file of 65 GiB": huge_file,
    "10,001 files": many_files,
    "a workbook with 128 MiB of text": huge_workbook,
    "3 GiB of NUL bytes": partial(repeated, b"\0"),
    "a line of 3 GiB": partial(repeated, b"1,"),
    "a quoted cell of 3 GiB": partial(repeated, b'"' + b"a\n" * 2**20),
    "3 GiB of empty rows": partial(repeated, b"\n"),
    "2,000,001 stays": partial(grid, 2_000_001, 1, 0),
    "1,001 variables": partial(grid, 1, 1001, 0),
    "a stay of 367 days": partial(grid, 1, 1, 367),
    "a stay of 10⁸ cells": partial(grid, 1, 1000, 70),
    "a grid of 4.3 × 10⁹ cells": partial(grid, 1000, 10, 300),
    "201 static inputs": partial(static_table, 201, "{}"),
    "600 categories": partial(static_table, 1, "ward {}"),
    "a label of Infinity": infinite_label,
}


def measure(write: Write, is_refused: bool = False) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        (raw := Path(scratch, "raw")).mkdir()
        with ProcessPoolExecutor(1) as pool:  # not in this process, whose peak a command would inherit
            flags = pool.submit(write, raw).result()
        cap = partial(resource.setrlimit, resource.RLIMIT_AS, (CAP, CAP)) if is_refused else None
        with Path(scratch, "log").open("w+") as log:
            start = time.perf_counter()
            process = subprocess.Popen([*PREPARE, *flags], cwd=scratch, stdout=log, stderr=log, preexec_fn=cap)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        said = Path(scratch, "log").read_text()
    if os.waitstatus_to_exitcode(status) != 2 * is_refused or (is_refused and not re.search("limit|NUL", said)):
        sys.exit(f"It did not end as it should:\n{said}")
    return {"seconds": seconds, "peak_gibibytes": usage.ru_maxrss / 2**20}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000, 10_000_000], help="in three files")
    parser.add_argument("--stay-rows", type=int, nargs="*", default=[500_000, 2_000_000], help="of a single stay")
    parser.add_argument("--limits", nargs="*", choices=LIMITS, default=list(LIMITS), metavar="NAME", help="to refuse")
    options, results = parser.parse_args(), {}
    jobs: dict[str, Write] = {f"{rows:,} rows in three files": partial(three_files, rows) for rows in options.rows}
    jobs |= {f"one stay of {rows:,} rows": partial(one_stay, rows) for rows in options.stay_rows}
    jobs |= {name: LIMITS[name] for name in options.limits}
    for name, write in jobs.items():
        results[name] = found = measure(write, is_refused=name in LIMITS)
        verb = "refused" if name in LIMITS else "prepared"
        print(
            f"{name}: {verb} in {found['seconds']:.1f} s, with a peak of {found['peak_gibibytes']:.2f} GiB", flush=True
        )
    write_json(options.json, results)


if __name__ == "__main__":
    main()
