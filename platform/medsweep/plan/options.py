"""How one run of a sweep is asked for, from Python or from the command line."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from medsweep.errors import did_you_mean
from medsweep_datasets import InputError

if TYPE_CHECKING:
    from medsweep_datasets import Shards

DeviceChoice = Literal["auto", "cpu", "cuda"]

RESERVE_SECONDS = 60  # of a time limit: for starting up, testing, exporting and registering
_KINDS = {bool: "True or False", int: "a whole number", str: "text"}
_SECONDS_IN = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_RANGES = {"seed": (0, 2**31 - 1), "pack": (1, 4096), "folds": (2, 20)}
_RANGES |= dict.fromkeys(("trials", "workers", "max_devices"), (1, 10**6))


@dataclass(frozen=True)
class Invocation:
    """Who asked: the running script, or None in a notebook, and the command or call that would ask again."""

    script: Path | None = None
    command: str = ""
    folder: Path = field(default_factory=Path.cwd)
    script_text: str = field(default="", repr=False)  # as it was when it started

    @classmethod
    def of(cls, script: Path | None, command: str = "") -> "Invocation":
        """Its paths are absolute, since Ray may replace a job's working directory as the driver connects."""
        if script is None:
            return cls(None, command)
        text = script.read_text(encoding="utf-8", errors="replace") if script.is_file() else ""
        return cls(script.absolute(), command, script.resolve().parent, text)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `Sweep.run`, which are the flags of a sweep script. None leaves the choice to the sweep."""

    data: "str | Path | Shards | None" = None
    set: Mapping[str, Any] | Sequence[str] | None = None  # settings to fix, by name or as KEY=VALUE
    objective: str | None = None
    require: Sequence[str] | None = None  # bounds, as METRIC>=X
    search: str | None = None
    scheduler: str | None = None
    warm_start: Sequence[str] | None = None  # earlier sweeps' names
    seed: int = 0
    name: str | None = None
    model_name: str | None = None
    preset: str | None = None
    trials: int | None = None
    steps: int | None = None
    confirm: int | None = None
    folds: int | None = None
    exact_rows: int | None = None
    time_limit: str | None = None
    stall_limit: str | None = None
    no_test: bool = False
    in_process: bool = False
    device: DeviceChoice = "auto"
    pack: int | None = None
    workers: int | None = None  # devices for each trial, under Ray Train
    max_devices: int | None = None
    dry_run: bool = False
    retry_failed: bool = False
    no_reuse: bool = False
    trial: str | None = None
    resume_anyway: bool = False
    log_examples: bool = False

    @classmethod
    def of_keywords(cls, keywords: Mapping[str, Any]) -> "Options":
        """With the types checked, as the command line checks its flags'."""
        types, given = {field.name: field.type for field in fields(cls)}, dict[str, Any]()
        for name, value in keywords.items():
            if name not in types:
                guess = did_you_mean(name, types)
                raise InputError(f"There is no keyword {name}.{guess} The keywords are: {', '.join(types)}.")
            given[name] = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value
            if name == "data" and not isinstance(value, str | Path | None):
                given[name] = copy(value)  # without its cache, which earlier code may have filled
            if name in ("require", "warm_start") and value is not None:
                several = value if isinstance(value, list | tuple) else [value]
                given[name] = [getattr(one, "name", one) for one in several]  # a SweepResult stands for its sweep
            allowed = get_args(types[name]) or (types[name],)
            if (kind := next((one for one in _KINDS if one in allowed), None)) and type(given[name]) not in allowed:
                raise InputError(f"{name} is {_KINDS[kind]}, not {value!r}.")
        return cls(**given)

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(
                    f"--{name.replace('_', '-')} takes a whole number from {low} to {high:,}, not {value}."
                )
        if self.device not in get_args(DeviceChoice):
            raise InputError(f"--device is auto, cpu or cuda, not {self.device!r}.")
        if self.model_name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", self.model_name):
            raise InputError(f"--model-name takes up to 100 letters, digits, dots, - and _, not {self.model_name!r}.")
        if self.resume_anyway and self.name is None:
            raise InputError("--resume-anyway needs the sweep's --name, which `medsweep list` shows.")
        if self.folds and self.confirm == 0:
            raise InputError("--folds chooses a winner that then trains on fresh seeds, so --confirm cannot be 0.")
        if self.pack and self.workers:
            raise InputError("--pack puts several trials on a device, and --workers a trial on several. Give one.")
        if self.in_process and (self.workers or 1) > 1:
            raise InputError(f"--in-process trains on one device, and --workers asks for {self.workers}. Give one.")
        if self.workers and self.max_devices and self.workers > self.max_devices:
            raise InputError(
                f"Each trial needs --workers {self.workers} devices, and --max-devices allows {self.max_devices}."
            )


def parse_duration(text: str, flag: str = "--time-limit") -> float:
    part = r"\s*(\d+(?:\.\d+)?)\s*([dhms])"
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(part, text.lower()))
    if not (seconds and re.fullmatch(f"(?:{part})+", text.lower().strip())):
        raise InputError(f"{flag} takes a time such as 2h, 90m or 1h30m, not {text!r}.")
    if flag == "--time-limit" and seconds <= RESERVE_SECONDS:
        raise InputError(f"--time-limit must be over the {RESERVE_SECONDS} seconds that are kept for registering.")
    return seconds
