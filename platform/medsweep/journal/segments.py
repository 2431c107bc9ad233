"""The journal on disk: numbered files that are created whole and never changed."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from medsweep.errors import Replaced, SweepError
from medsweep.journal.facts import FORMAT_VERSION, Fact
from medsweep.storage.folder import Folder
from medsweep_datasets.errors import require_known_format

_READS_AT_ONCE = 16  # on S3, each is a round trip


def segment_count(sweep: Folder) -> int:
    return len(sweep.names("journal"))


def has_segment(sweep: Folder, number: int) -> bool:
    return sweep.exists(_name(number))


def read_facts(sweep: Folder, segments: int, start: int = 0) -> list[Fact]:
    """The facts of the first `segments` segments, less those before `start`."""
    with ThreadPoolExecutor(_READS_AT_ONCE) as readers:
        return [fact for facts in readers.map(partial(_read_segment, sweep), range(start, segments)) for fact in facts]


def _read_segment(sweep: Folder, number: int) -> list[Fact]:
    where = f"{sweep}/{_name(number)}"
    try:
        segment = json.loads(sweep.read(_name(number)))
        require_known_format(where, segment["format_version"], FORMAT_VERSION)
        return [Fact.from_json(fields) for fields in segment["facts"]]
    except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise SweepError(f"{where} is missing or damaged ({error!r}). Restore it, or use a new --name.") from None


def write_segment(sweep: Folder, number: int, facts: Sequence[Fact]) -> None:
    segment = {"format_version": FORMAT_VERSION, "facts": [fact.to_json() for fact in facts]}
    if not sweep.create(_name(number), json.dumps(segment, allow_nan=False).encode()):
        raise Replaced


def _name(number: int) -> str:
    return f"journal/{number:08d}.json"
