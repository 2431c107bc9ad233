"""Check each fast path against the plain one, profile it, and time it beside the alternatives and its floor.

It ends within 8 minutes, and its status is 1 if a check failed, a fast path fell back, or a part did not finish.
"""

import argparse
import json
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.gpu_check.isolation import Figures, run_apart
from benchmarks.gpu_check.report import failures, markdown

# Each part's share of the time. What one does not use goes to the next, so the longest compilation comes last.
SHARES = {"dgpvae-bfloat16": 70, "dgpvae-float32": 55, "own-model": 55, "shared": 70, "sdtnet": 200}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses, at a small size")
    parser.add_argument("--out", type=Path, default=Path("gpu-report"), help="gets gpu_check.json and gpu_check.md")
    parser.add_argument("--parts", nargs="+", choices=SHARES, default=list(SHARES))
    parser.add_argument("--seconds", type=float, default=sum(SHARES.values()), help="for all parts together")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running part is ended too
    options.out.mkdir(parents=True, exist_ok=True)

    shares = {name: share for name, share in SHARES.items() if name in options.parts}
    results: Figures = {
        "is_rehearsal": options.device == "cpu",
        "parts": {name: {"errors": ["not run"]} for name in shares},
    }
    deadline = time.monotonic()
    for name, share in shares.items():
        deadline += options.seconds * share / sum(shares.values())
        print(f"\n== {name}, in at most {deadline - time.monotonic():.0f} s", flush=True)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            command = [sys.executable, "-um", "benchmarks.gpu_check.parts", name, options.device, scratch]
            results["parts"][name] = run_apart(command, Path(scratch), deadline - time.monotonic())
        (options.out / "gpu_check.json").write_text(json.dumps(results, indent=1), encoding="utf-8")
        (options.out / "gpu_check.md").write_text(markdown(results), encoding="utf-8")
    print(f"\n{markdown(results)}\nThis, and the profiles as JSON, are in {options.out}.")
    return int(bool(failures(results)))


if __name__ == "__main__":
    sys.exit(main())
