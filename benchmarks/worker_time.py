"""Where the workers' time goes in an ICU search, from the first step of any to the last score of any."""

from benchmarks.commands import new_home, run_module
from benchmarks.scripts.timed import spans_by_worker
from benchmarks.timing import default_device, new_parser, write_json

_SEARCHES = {"cpu": [("two-full-rungs", 8), ("quick", 64)], "cuda": [("full", 512)]}  # presets and their trials


def shares(data: str, preset: str, trials: int) -> dict[str, float]:
    with new_home():
        flags = [f"--data={data}", f"--preset={preset}", f"--trials={trials}", "--confirm=0", "--no-test"]
        run_module("benchmarks.scripts.timed", *flags)
        workers = spans_by_worker()
    spans = [span for worker in workers for span in worker]
    last = max(end for _, _, end in spans)
    total = len(workers) * (last - min(start for _, start, _ in spans))
    seconds = {what: sum(end - start for kind, start, end in spans if kind == what) for what in ("train", "score")}
    seconds["idle at the end"] = sum(last - worker[-1][2] for worker in workers)
    seconds["checkpoints, new trials and waiting"] = total - sum(seconds.values())
    return {what: part / total for what, part in seconds.items()}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", help="as a sweep's --data")
    options = parser.parse_args()
    figures = {}
    for preset, trials in _SEARCHES[default_device().type]:
        figures[preset] = found = shares(options.data, preset, trials)
        parts = "; ".join(f"{what} {share:.1%}" for what, share in found.items() if what != "train")
        print(f"{preset}, {trials} trials: {1 - found['train']:.1%} outside training steps ({parts})")
    write_json(options.json, figures)


if __name__ == "__main__":
    main()
