"""A described space's entries, as a script would write them."""

from typing import Any

_NAMES = {
    ("Float", "Uniform"): "uniform",
    ("Float", "LogUniform"): "loguniform",
    ("Integer", "Uniform"): "randint",
    ("Integer", "LogUniform"): "lograndint",
}


def as_code(entry: Any) -> str:
    match entry:
        case {"type": "PerChannel", "domain": domain, "count": count}:
            return f"PerChannel({as_code(domain)}, count={count!r})"
        case {"type": "When", "entry": inner, "conditions": conditions}:
            written = (f"{name}={(wanted if wanted[1:] else wanted[0])!r}" for name, wanted in conditions.items())
            return f"When({as_code(inner)}, {', '.join(written)})"
        case {"type": "Categorical", "categories": options}:
            return f"tune.choice({as_code(options)})"
        case {"grid_search": options}:
            return f"tune.grid_search({as_code(options)})"
        case {"type": "Float", "sampler": {"mean": mean, "sd": sd}}:
            return f"tune.randn({mean!r}, {sd!r})"
        case {"type": "Float", "sampler": {"sampler": {"mean": mean, "sd": sd}, "q": step}}:
            return f"tune.qrandn({mean!r}, {sd!r}, {step!r})"
        case {"type": "Function", "func": source}:
            return f"tune.sample_from({source})"
        case {"type": str()} if name := _range_name(entry):
            step = [entry["sampler"]["q"]] if "q" in entry["sampler"] else []
            return f"tune.{'q' * len(step)}{name}({', '.join(map(repr, [entry['lower'], entry['upper'], *step]))})"
        case dict():
            return "{" + ", ".join(f"{key!r}: {as_code(item)}" for key, item in entry.items()) + "}"
        case list():
            return f"[{', '.join(map(as_code, entry))}]"
    return repr(entry)


def _range_name(domain: dict[str, Any]) -> str | None:
    """Tune's name for a domain between two bounds, such as loguniform."""
    sampler = domain.get("sampler") or {}
    return _NAMES.get((domain["type"], sampler.get("sampler", sampler).get("type", "")))
