"""What a user's code may hold that must not leave with a model or a study."""

import re

from medsweep.redaction import redacted
from medsweep_datasets.shards.manifest import Manifest

_SHORTEST_ID = 5  # shorter ones, and round numbers, turn up in any code
_ASSIGNED_SECRET = re.compile(
    r"""(?i)((?:passw(?:or)?d|secret|token|(?:api|access)_?key)\w*["'\]]*\s*[=:]\s*)(["']).+?\2"""
)


def without_secrets(text: str) -> str:
    return _ASSIGNED_SECRET.sub(r"\1\2***\2", redacted(text))


def names_patients(text: str, manifest: Manifest | None) -> bool:
    """As a script does that lists patients to exclude. One short number, such as 16384, may be chance."""
    ids = set(manifest.stays).union(*manifest.splits.values()) if manifest else set[str]()
    words = {*re.findall(r"\w+", text), *re.findall(r"[\w.-]+", text)}
    found = [word for word in words if len(word) >= _SHORTEST_ID and word in ids and not re.fullmatch(r"\d+00", word)]
    return len(found) > 1 or any(len(word) > _SHORTEST_ID or not word.isdigit() for word in found)
