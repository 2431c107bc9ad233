"""From the paths that a user names to the tables in them: files, folders, archives and a workbook's sheets."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from medsweep_datasets.errors import InputError
from medsweep_datasets.raw.files import DEFAULT_ENCODING, DiskFile, FileSearch, archive_at, is_archive
from medsweep_datasets.raw.names import plain
from medsweep_datasets.raw.rows import is_workbook, naming_faults, sheets_of

MAX_FILE_GIB = 64
MAX_TABLES = 10_000

TABLES = FileSearch(r".*\.((csv|tsv|tab|psv|txt)(\.(gz|bz2|xz|zst))?|parquet|pq|xlsx|xlsm)", r"__MACOSX|(^|/)~\$")

_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat", ".rds", ".feather", ".pkl")


def tables_at(path: Path, encoding: str | None = None) -> list[DiskFile]:
    """A file that is named itself is a table whatever its suffix. BOOK.xlsx/SHEET names one sheet."""
    try:
        "".encode(encoding := codecs.lookup(encoding or DEFAULT_ENCODING).name)
    except LookupError:
        raise InputError(f"--encoding takes a name such as cp1252, latin-1 or utf-16, not {encoding!r}.") from None
    if path.parent.is_file() and is_workbook(book := DiskFile(path.parent)):
        if not (named := [sheet for sheet in _sheets(book) if plain(sheet.sheet) == plain(path.name)]):
            raise InputError(f"{book.path} has no sheet named {path.name}. It has {', '.join(sheets_of(book))}.")
        return named
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    found = []
    for loose in TABLES.loose_files(path) if path.is_dir() else [path]:
        if loose.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"{loose} is in a format that medsweep does not read. Save it as CSV, .xlsx or Parquet.")
        if loose == path or is_archive(loose.name) or TABLES.wants(loose.name):
            found += [sheet for file in _members(DiskFile(loose, encoding=encoding)) for sheet in _sheets(file)]
        if len(found) > MAX_TABLES:
            raise InputError(f"{path} has over {MAX_TABLES:,} tables, which is the limit. Join some of them.")
    if not found:
        raise InputError(f"{path} holds no table: no CSV, TSV, .xlsx or Parquet file.")
    return found


def _members(file: DiskFile) -> Iterator[DiskFile]:
    sizes = {file: file.location.stat().st_size}
    if is_archive(file.name):
        with naming_faults(file), archive_at(file.location) as archive:
            entries = sorted(archive.find("", detail=True).items())
        wanted = ((name, entry) for name, entry in entries if TABLES.wants(name) and not TABLES.skips(name))
        sizes = {replace(file, member=name): entry["size"] for name, entry in wanted}
    for member, size in sizes.items():
        if size > MAX_FILE_GIB * 2**30:
            raise InputError(f"{member.path} has {size:,} bytes, and the limit for a table is {MAX_FILE_GIB} GiB.")
        yield member


def _sheets(file: DiskFile) -> list[DiskFile]:
    return [replace(file, sheet=sheet) for sheet in sheets_of(file)] if is_workbook(file) else [file]
