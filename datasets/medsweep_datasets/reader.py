"""What commands know of a data set.

Importing a reader is instant: its functions import NumPy and the code that reads files only when they are called.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from medsweep_datasets.errors import InputError
from medsweep_datasets.outputs import Output
from medsweep_datasets.registered import RegisteredModel
from medsweep_datasets.scratch import scratch_folder

if TYPE_CHECKING:
    from medsweep_datasets.shards.manifest import Manifest

Progress = Callable[[str, int], None]  # what is being counted, and how many so far
Simulate = Callable[[Path, int, int, Progress], None]  # writes raw files: (out, patients, seed, progress)

_MORE_FILES = "more_files"  # the option that holds every path after the first
_FLAG_OF = {"inputs": "input", "categories": "category"}


class Prepare(Protocol):
    def __call__(self, raw: Path, out: Path, progress: Progress, **options: Any) -> "Manifest":
        """Write shards of the raw files."""


class Predict(Protocol):
    def __call__(
        self, model: RegisteredModel, raw: Path, output: Output, progress: Progress, **options: Any
    ) -> list[str]:
        """Run a model on raw files. Returns what to tell the user."""


@dataclass(frozen=True)
class Reader:
    """One data set: how to prepare its raw files, run a registered model on them, and simulate them."""

    name: str
    sweep_script: str
    how_to_get: str  # empty if it needs no raw files
    prepare: Prepare
    predict: Predict
    simulate: Simulate | None = None
    demo_size: int = 0  # in patients or series; 0 if it can make up none
    options: tuple[str, ...] = ()  # the flags that only it understands
    is_published: bool = True  # else it reads users' own files

    def own_options(self, **options: Any) -> dict[str, Any]:
        """The options that were given. Refuses one that only other readers understand."""
        given = {option: value for option, value in options.items() if value}
        if foreign := sorted(given.keys() - self.options):
            raise InputError(f"{flag_of(foreign[0])} does not apply to {self.name}.")
        return given

    def prepare_demo(self, out: Path, progress: Progress) -> None:
        if self.simulate is None:
            self.prepare(Path(), out, progress, series=self.demo_size)
            return
        with scratch_folder() as raw:
            self.simulate(raw, self.demo_size, 0, progress)
            self.prepare(raw, out, progress)


def as_flags(options: dict[str, Any]) -> list[str]:
    """What a command line would hold. A file goes by its name alone, since its folder may name a person."""
    flags = []
    for option, given in options.items():
        if option == _MORE_FILES:
            continue
        for value in given if isinstance(given, list) else [given]:
            flags.append(
                flag_of(option) + ("" if value is True else f"={value.name if isinstance(value, Path) else value}")
            )
    return flags


def flag_of(option: str) -> str:
    if option == _MORE_FILES:
        return "A second path"
    return f"--{_FLAG_OF.get(option, option).replace('_', '-')}"
