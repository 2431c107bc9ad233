"""The time and peak memory of `medsweep prepare hirid`, on a simulated cohort of HiRID's size."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import new_parser, write_json

MEDSWEEP = [sys.executable, "-m", "medsweep"]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--stays", type=int, default=34_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        raw, out = Path(scratch, "raw"), Path(scratch, "shards")
        subprocess.run([*MEDSWEEP, "simulate", "hirid", f"--stays={options.stays}", f"--out={raw}"], check=True)
        start = time.perf_counter()
        process = subprocess.Popen([*MEDSWEEP, "prepare", "hirid", str(raw), f"--out={out}"])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit("The preparation failed.")
    gibibytes = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(f"{options.stays:,} simulated stays prepared in {seconds:.0f} s, with a peak of {gibibytes:.2f} GiB")
    write_json(options.json, {"stays": options.stays, "seconds": seconds, "peak_gibibytes": gibibytes})


if __name__ == "__main__":
    main()
