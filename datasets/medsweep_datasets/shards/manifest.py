import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from medsweep_datasets.errors import InputError, require_known_format

FORMAT_VERSION = 2  # 1 lacks the fields from `fingerprints` on, and an ICU cohort's outcome and static inputs
MANIFEST_FILE = "manifest.json"
OWN_DATA = "own-data"  # the name, kind and source of data that a recipe reads by itself, with no shards

Split = Literal["train", "validation", "test"]
Scored = Split | Literal["all"]
SPLITS: tuple[Split, ...] = get_args(Split)

# Named one by one, so that a new field leaves every stored digest as it is.
_IN_DIGEST = ("name", "kind", "settings", "scaling", "counts", "splits")
_IN_A_SHARDS_DIGEST = ("name", "split", "size", "sha256")


def data_set_name(name: str) -> str:
    """A user's --name, which becomes part of a model's name and of URIs."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}", name):
        raise InputError(f"--name takes up to 60 letters, digits, - and _, such as my-hospital, not {name!r}.")
    return name


@dataclass(frozen=True)
class ShardFile:
    name: str
    split: Split
    size: int
    sha256: str


@dataclass(frozen=True)
class Manifest:
    name: str
    kind: str
    settings: dict[str, Any]
    scaling: dict[str, list[float]]
    counts: dict[str, dict[str, int]]
    dropped: dict[str, int]
    splits: dict[str, list[str]]
    shards: list[ShardFile]
    notes: list[str] = field(default_factory=list)  # how the files were read, to tell the user
    layout: dict[str, Any] = field(default_factory=dict)  # of a user's table, so that `predict` can read the next one
    # Hashes of each patient's raw content. Two patients who share one are the same, whatever their ids.
    fingerprints: dict[str, list[str]] = field(default_factory=dict)
    # For each split, and each group of a stay's outcome: pairs of [steps, stays of that length].
    stay_lengths: dict[str, dict[str, list[list[int]]]] = field(default_factory=dict)
    stays: list[str] = field(default_factory=list)  # their ids, where `splits` has patients'. An export looks for both.
    prepared_with: list[str] | None = None  # the flags of `medsweep prepare`, with only the last part of any path

    @property
    def digest(self) -> str:
        """Covers all that a model can see. Dropped rows and the form of the files leave no trace in it."""
        content = {key: getattr(self, key) for key in _IN_DIGEST}
        content["shards"] = [{key: getattr(shard, key) for key in _IN_A_SHARDS_DIGEST} for shard in self.shards]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, "digest": self.digest, **asdict(self)}, indent=1)

    @classmethod
    def from_json(cls, text: bytes, path: str) -> "Manifest":
        try:
            fields = json.loads(text)
            require_known_format(path, fields.pop("format_version"), FORMAT_VERSION)
            digest = fields.pop("digest")
            manifest = cls(**{**fields, "shards": [ShardFile(**shard) for shard in fields["shards"]]})
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged or is not a medsweep manifest ({error!r}).") from None
        if manifest.digest != digest:
            raise InputError(f"{path} was changed after it was written. Prepare the data again.")
        return manifest


def splits_in(scored: Scored) -> tuple[Split, ...]:
    return SPLITS if scored == "all" else (scored,)
