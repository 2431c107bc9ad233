"""The time and peak memory of `medsweep prepare hirid`, on simulated cohorts of HiRID's size and a tenth of it.

The merged and raw stages are the simulated imputed stage written again in their schemas, with the real raw stage's
number of rows for each stay.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import new_parser, write_json
from medsweep_datasets.icu.hirid.variables import DRUGS, MEASUREMENTS

MEDSWEEP = [sys.executable, "-m", "medsweep"]
OTHER_VARIABLES = 22  # a step, which makes about 23,000 observations a stay
MERGED_ROWS = 3  # a step


def merged_tables(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    copies = (rows.assign(datetime=rows["datetime"] + pd.Timedelta(minutes=copy)) for copy in range(MERGED_ROWS))
    return {"merged_stage": pd.concat(copies)}


def raw_tables(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Every drug record is of one of our drugs, which is the worst case for memory."""
    values = {variable.ids[0]: rows[name] for name, variable in MEASUREMENTS.items()}
    values |= dict.fromkeys(range(1, OTHER_VARIABLES + 1), rows["vm1"])
    when = rows[["patientid", "datetime"]]
    observations = pd.concat(when.assign(variableid=raw_id, value=value) for raw_id, value in values.items())
    records = when.rename(columns={"datetime": "givenat"}).assign(
        pharmaid=DRUGS["pm41"].ids[0],
        infusionid=1,
        givendose=5 * rows["pm41"],
        recordstatus=np.where(when["patientid"].duplicated(), 520, 524),
    )
    return {
        "observation_tables": observations.assign(
            entertime=lambda rows: rows["datetime"], status=8, stringvalue="", type=""
        ),
        "pharma_records": records,
    }


def write_stage(raw: Path, stage: str, csv: bool) -> None:
    for part in sorted((raw / "imputed_stage/parquet").iterdir()):
        rows = pd.read_parquet(part)
        rows["datetime"] = pd.Timestamp("2150-01-01") + pd.to_timedelta(rows.pop("reldatetime"), unit="s")
        for folder, table in (raw_tables if stage == "raw" else merged_tables)(rows).items():
            (raw / folder).mkdir(exist_ok=True)
            write = table.to_csv if csv else table.to_parquet
            write(raw / folder / (f"{part.stem}.csv" if csv else part.name), index=False)


def measure(stays: int, stage: str, csv: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        raw, out = Path(scratch, "raw"), Path(scratch, "shards")
        subprocess.run([*MEDSWEEP, "simulate", "hirid", f"--stays={stays}", f"--out={raw}"], check=True)
        if stage != "imputed":
            # Not in this process, whose peak a command that it starts would inherit.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_stage, raw, stage, csv).result()
        start = time.perf_counter()
        process = subprocess.Popen([*MEDSWEEP, "prepare", "hirid", str(raw), f"--stage={stage}", f"--out={out}"])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit("The preparation failed.")
    return {"seconds": seconds, "peak_gibibytes": usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--stays", type=int, nargs="+", default=[3_400, 34_000])
    parser.add_argument("--stage", choices=["imputed", "merged", "raw"], default="imputed")
    parser.add_argument("--csv", action="store_true", help="write the merged or raw stage as CSV, not Parquet")
    options = parser.parse_args()
    results = {stays: measure(stays, options.stage, options.csv) for stays in options.stays}
    for stays, found in results.items():
        print(f"{stays:,} simulated stays: {found['seconds']:.1f} s, with a peak of {found['peak_gibibytes']:.2f} GiB")
    write_json(options.json, results)


if __name__ == "__main__":
    main()
