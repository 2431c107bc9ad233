"""The names of columns and variables. Training imports this, so it has no pandas."""

import re
import unicodedata


def plain(name: object) -> str:
    """Names that differ only in letter case or spacing are one name."""
    return "_".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def words_of(name: str) -> list[str]:
    """The words and numbers of a heading such as patientID or first_48h, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]
