"""The journal on disk: numbered files that are created whole and never changed."""

import json
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from medsweep.errors import Replaced, SweepError
from medsweep.journal.facts import Fact
from medsweep.journal.migration import from_format_1
from medsweep.journal.schema import FORMAT_VERSION, from_record, to_record
from medsweep.storage.folder import Folder
from medsweep_datasets.errors import require_known_format

READS_AT_ONCE = 16  # on S3, each is a round trip


def segment_count(sweep: Folder) -> int:
    return sum(bool(re.fullmatch(r"\d{8}\.json", name)) for name in sweep.names("journal"))


def has_segment(sweep: Folder, number: int) -> bool:
    return sweep.exists(_name(number))


def read_facts(sweep: Folder, segments: int, start: int = 0) -> list[Fact]:
    """The facts of the first `segments` segments, less those before `start`."""
    with ThreadPoolExecutor(READS_AT_ONCE) as readers:
        return [fact for facts in readers.map(partial(_read_segment, sweep), range(start, segments)) for fact in facts]


def _read_segment(sweep: Folder, number: int) -> list[Fact]:
    where = f"{sweep}/{_name(number)}"
    try:
        segment = json.loads(sweep.read(_name(number)))
        require_known_format(where, segment["format_version"], FORMAT_VERSION)
        records = map(from_format_1, segment["facts"]) if segment["format_version"] == 1 else segment["facts"]
        return [from_record(record) for record in records]
    except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise SweepError(f"{where} is missing or damaged ({error!r}). Restore it, or use a new --name.") from None


def write_segment(sweep: Folder, number: int, facts: Sequence[Fact]) -> None:
    segment = {"format_version": FORMAT_VERSION, "facts": [to_record(fact) for fact in facts]}
    if not sweep.create(_name(number), json.dumps(segment, allow_nan=False).encode()):
        raise Replaced


def _name(number: int) -> str:
    return f"journal/{number:08d}.json"
