"""The results as Markdown, with the table of docs/performance.md."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from benchmarks.gpu_check.isolation import Figures

# Each part's row, and the model whose shared processes it stands beside.
_ROWS = {
    "dgpvae-bfloat16": ("DGP-VAE, bfloat16", "dgpvae"),
    "dgpvae-float32": ("DGP-VAE, float32", "dgpvae"),
    "own-model": ("`sweeps/own_model.py`", "own-model"),
    "sdtnet": ("SDTNet", "sdtnet"),
}
# The least speed-ups, and the most times its floor that a step may take.
_TARGETS = {"dgpvae-bfloat16": {"eager": 150, "shared": 10, "floor": 3}, "sdtnet": {"eager": 3}}
_COLUMNS = (
    *("Step", "Path", "Fast, ms (range)", "Eager, ms", "Shared, ms (processes)", "Floor, ms"),
    *("Times faster than eager", "Than shared", "Times its floor", "Kernels a step (eager)"),
)
_MISSING = "not measured"
_TOP_KERNELS = 8


def failures(results: Figures) -> list[str]:
    """A missed target is none."""
    found = []
    for name, part in results["parts"].items():
        failed = (check for check in part.get("checks", []) if not check["passed"])
        found += [f"{name}, {check['subject']}, {check['name']}: {check['found']}" for check in failed]
        found += [f"{name}: {error}" for error in part["errors"]]
    return found


def markdown(results: Figures) -> str:
    parts, is_rehearsal = results["parts"], results["is_rehearsal"]
    machine = next((part["machine"] for part in parts.values() if "machine" in part), "no device")
    checks = [check["passed"] for part in parts.values() for check in part.get("checks", [])]
    sections = [
        "**A rehearsal on a CPU at a small size. Its figures say nothing of a GPU.**" * is_rehearsal,
        f"`python -m benchmarks.gpu_check{' --device cpu' * is_rehearsal}` on {machine}. "
        f"{sum(checks)} of {len(checks)} checks passed. Times are for one trial-step, on random data.",
        "\n".join(f"- **Failed:** {failure}" for failure in failures(results)),
        _table(_COLUMNS, (_row(name, results) for name in _ROWS if name in parts)),
        *_profiles(parts),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _row(name: str, results: Figures) -> list[str]:
    (label, model), part = _ROWS[name], results["parts"][name]
    if "milliseconds" not in part:
        return [label, *[_MISSING] * (len(_COLUMNS) - 1)]
    times, by_processes = part["milliseconds"], results["parts"].get("shared", {}).get(model, {})
    fast, others = median(times["fast"]), {"eager": median(times["eager"]), "floor": times["floor"]}
    if processes := min(by_processes, key=by_processes.get, default=None):
        others["shared"] = by_processes[processes]

    def ratio(other: str) -> str:
        if other not in others:
            return _MISSING
        value = fast / others[other] if other == "floor" else others[other] / fast
        if not (target := _TARGETS.get(name, {}).get(other)):
            return _number(value)
        verdict = "met" if (value <= target if other == "floor" else value >= target) else "missed"
        return f"{_number(value)} (target {target}: {'for a GPU' if results['is_rehearsal'] else verdict})"

    ours, theirs = (part.get(f"{side}_profile", {}).get("kernels") for side in ("fast", "eager"))
    return [
        label + f", a pack of {part['trials']}" * (part["trials"] > 1),
        part["path"],
        f"{_number(fast)} ({_number(min(times['fast']))} to {_number(max(times['fast']))})",
        _number(others["eager"]),
        f"{_number(others['shared'])} ({processes})" if processes else _MISSING,
        _number(others["floor"]),
        *map(ratio, ("eager", "shared", "floor")),
        f"{ours:,.0f} ({theirs:,.0f})" if ours and theirs else _MISSING,
    ]


def _profiles(parts: Figures) -> Iterator[str]:
    for name, part in parts.items():
        if profile := part.get("fast_profile"):
            busy = profile["busy_milliseconds"]
            rows = (
                (f"`{kernel['name'][:60]}`", _number(kernel["calls"]), f"{kernel['milliseconds'] / busy:.0%}")
                for kernel in profile["top"][:_TOP_KERNELS]
            )
            yield _table((f"{_ROWS[name][0]}: {_number(busy)} ms of kernels a step", "Calls", "Share"), rows)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *rows))


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
