"""The journal on disk: numbered files that are created whole and never changed."""

import json
from collections.abc import Sequence

from medsweep.errors import SweepError
from medsweep.journal.facts import FORMAT_VERSION, Fact
from medsweep.storage.folder import Folder
from medsweep_datasets.errors import require_known_format


def segment_count(sweep: Folder) -> int:
    return len(sweep.names("journal"))


def read_facts(sweep: Folder, segments: int) -> list[Fact]:
    """The facts of the first `segments` segments."""
    history = []
    for number in range(segments):
        where = f"{sweep}/{_name(number)}"
        try:
            segment = json.loads(sweep.read(_name(number)))
            require_known_format(where, segment["format_version"], FORMAT_VERSION)
            history += [Fact.from_json(fields) for fields in segment["facts"]]
        except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise SweepError(f"{where} is missing or damaged ({error!r}). Restore it, or use a new --name.") from None
    return history


def write_segment(sweep: Folder, number: int, facts: Sequence[Fact]) -> None:
    segment = {"format_version": FORMAT_VERSION, "facts": [fact.to_json() for fact in facts]}
    if not sweep.create(_name(number), json.dumps(segment, allow_nan=False).encode()):
        raise SweepError("Another driver has taken over this sweep, so this one stops.")


def _name(number: int) -> str:
    return f"journal/{number:08d}.json"
