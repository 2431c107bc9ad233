import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import escape

from medsweep.pages import tables
from medsweep.pages.blocks import Chart, Page, Table
from medsweep.pages.charts import render
from medsweep_datasets.outputs import Output, writing

PAGE_FILE = "report.html"

_OLD_LIST_FILE = ".written"
_OLD_WRITING_SECONDS = 5


def write_page(page: Page, out: Path, overwrite: bool = False) -> list[Path]:
    """One HTML file that needs no other, and then each table and chart in the forms that a paper takes."""
    with _writing_page(page.title, out, overwrite) as output:
        files = files_of(page)
        for name, content in files.items():
            output.stage(name).write_bytes(content)
        output.remove_earlier()  # an earlier page's table must not pass for this one's
    return [out / name for name in files]


def check_page_folder(title: str, out: Path, overwrite: bool = False) -> None:
    """Refuse now a folder that cannot be written, or that holds another page."""
    with _writing_page(title, out, overwrite):
        pass


@contextmanager
def _writing_page(title: str, out: Path, overwrite: bool) -> Iterator[Output]:
    # A page shows no single patient, and is made to be passed on.
    with writing(out, f"the report of {title}", overwrite, private=False) as output:
        output.adopt(_listed_by_old_release(title, out))
        output.stage(PAGE_FILE)
        yield output


def files_of(page: Page) -> dict[str, bytes]:
    files, svgs = {}, {}
    for block in (block for blocks in page.sections.values() for block in blocks):
        if isinstance(block, Table):
            files[f"tables/{block.name}.csv"] = tables.as_csv(block).encode()
            if not block.is_csv_only:
                readable = tables.for_reading(block)
                files[f"tables/{block.name}.md"] = tables.as_markdown(tables.text_rows(readable)).encode()
                files[f"tables/{block.name}.tex"] = tables.as_latex(readable).encode()
        elif isinstance(block, Chart):
            svgs[block.name], files[f"figures/{block.name}.pdf"] = render(block, ("svg", "pdf"))

    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "base64": lambda content: base64.b64encode(content).decode(),
        "for_reading": tables.for_reading,
        "text": tables.cell_text,
        "numeric_columns": tables.numeric_columns,
    }
    return {PAGE_FILE: environment.get_template("page.html").render(page=page, svgs=svgs).encode(), **files}


def _listed_by_old_release(title: str, out: Path) -> list[str]:
    """The unedited files of the same page. Earlier releases listed only their names, just before writing them."""
    listed, page = out / _OLD_LIST_FILE, out / PAGE_FILE
    if not (listed.is_file() and page.is_file() and f"<title>{escape(title)}</title>".encode() in page.read_bytes()):
        return []
    names, written = listed.read_text(errors="replace").split(), listed.stat().st_mtime
    files = {file.relative_to(out).as_posix(): file for file in (page, *out.glob("tables/*"), *out.glob("figures/*"))}
    return [
        name for name in names if name in files and 0 <= files[name].stat().st_mtime - written < _OLD_WRITING_SECONDS
    ]
