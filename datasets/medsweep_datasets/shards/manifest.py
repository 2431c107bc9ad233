import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from medsweep_datasets.errors import InputError, require_known_format

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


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

    @property
    def digest(self) -> str:
        """Covers all that a model can see. Rows that were dropped leave no trace in it."""
        content = asdict(self)
        del content["dropped"]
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
