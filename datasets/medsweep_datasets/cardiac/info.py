"""ACDC's Info.cfg."""

import re
from dataclasses import dataclass

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import RawFile

INFO_FILE = "info.cfg"
SIMULATED_KEY = "Simulated"


@dataclass(frozen=True)
class Info:
    path: str
    entries: dict[str, str]

    @classmethod
    def of(cls, file: RawFile) -> "Info":
        entries: dict[str, str] = {}
        text = file.content.decode("utf-8-sig", errors="replace")
        for key, value in re.findall(r"^\s*(\w+)[ \t]*[:=][ \t]*(\S.*?)\s*$", "\n".join(text.splitlines()), re.M):
            if entries.setdefault(key.lower(), value) != value:
                raise InputError(f"{file.path} gives {key} twice, with different values.")
        return cls(file.path, entries)

    def has(self, key: str) -> bool:
        return key.lower() in self.entries

    def text(self, key: str) -> str:
        if not self.has(key):
            raise InputError(f"{self.path} has no key {key}. It needs a line such as `{key}: ...`.")
        return self.entries[key.lower()]

    def ed_and_es(self, frames: int | None = None) -> tuple[int, int]:
        """Frame numbers, from 1. `frames` is the length of the cine that they must lie in."""
        ed, es = self._frame("ED", frames), self._frame("ES", frames)
        if ed == es:
            raise InputError(f"{self.path} gives frame {ed} as both ED and ES.")
        return ed, es

    def _frame(self, key: str, frames: int | None) -> int:
        number = re.fullmatch(r"0*([1-9]\d{0,3})(\.0*)?", self.text(key))
        if not number:
            raise InputError(f"{self.path}: {key} is {self.text(key)[:40]!r}, and must be a frame number from 1.")
        if frames and int(number[1]) > frames:
            raise InputError(f"{self.path}: {key} is frame {number[1]}, and the cine has {frames}.")
        return int(number[1])
