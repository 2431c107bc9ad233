import csv
import os
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from medsweep.pages.blocks import Chart, Code, Finding, Page, Table
from medsweep.pages.files import check_page_folder, write_page
from medsweep_datasets import InputError
from tests.mishaps import contents
from tests.pages import WrittenPage

NAMES = ["<script>alert(1)</script>", "=1+1", "a_b_ *c*", "6% & $x^{$ #~\\", "[1] | β ± λ", "患者"]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    table = Table("t", NAMES[0], ["=name", NAMES[3]], [[name, -1.23456] for name in NAMES])
    chart = Chart("c", '"><script>', lambda figure: figure.subplots().barh(NAMES, range(len(NAMES))))
    out = tmp_path_factory.mktemp("page")
    write_page(Page(NAMES[0], NAMES[0], {NAMES[0]: [NAMES[0], Finding(NAMES[0]), Code(NAMES[0]), table, chart]}), out)
    return WrittenPage(out)


def test_names_stay_text_in_a_page_that_needs_no_other_file(page):
    assert "script" not in page.tags
    assert all(name in page.text for name in NAMES)
    assert {address.partition(":")[0] for address in page.addresses} == {"data"}
    assert (page.folder / "figures/c.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text_in_csv_and_numbers_keep_their_digits(page):
    header, *rows = csv.reader((page.folder / "tables/t.csv").read_text().splitlines())
    assert header == ["'=name", NAMES[3]]
    assert rows == [[name.replace("=", "'="), "-1.23456"] for name in NAMES]


def test_names_stay_text_in_markdown(page):
    tokens = MarkdownIt().enable("table").parse((page.folder / "tables/t.md").read_text())
    cells = [[(part.type, part.content) for part in token.children] for token in tokens if token.type == "inline"]
    assert cells[2::2] == [[("text", name)] for name in NAMES]


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_the_latex_compiles_and_shows_the_names(page, tmp_path):
    table = (page.folder / "tables/t.tex").read_text()
    source = rf"\documentclass{{article}}\usepackage[T1]{{fontenc}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source)
    subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, text=True)
    assert all(part in text for part in (NAMES[0], "=1+1", "a_b_ *c*", "6% & $x", "[1] |", "1.235"))
    assert "& $-$1.235" in table


def test_an_earlier_pages_tables_go_and_the_users_files_stay(tmp_path):
    for name in ("old", "new"):
        write_page(Page("", "", {"": [Table(name, "", ["score"], [[0.00123]])]}), tmp_path)
        (tmp_path / "tables/mine.tex").touch()
    assert {file.stem for file in (tmp_path / "tables").iterdir()} == {"new", "mine"}
    assert "0.00123" in (tmp_path / "tables/new.tex").read_text()


def results(score, title="my-sweep"):
    return Page(title, "", {"": [Table("results", "", ["score"], [[score]])]})


def test_a_users_table_or_another_sweeps_is_replaced_only_with_overwrite(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/results.tex").write_text("mine")
    with pytest.raises(InputError, match=r"results\.tex exists.*--overwrite"):
        write_page(results(1), tmp_path)
    assert contents(tmp_path, hidden=True) == {"tables/results.tex": b"mine"}

    write_page(results(1), tmp_path, overwrite=True)
    with pytest.raises(InputError, match="the report of my-sweep"):
        check_page_folder("other-sweep", tmp_path)


def test_a_folder_from_the_first_release_is_known_by_its_list(tmp_path):
    files = write_page(results(1), tmp_path)
    (tmp_path / ".medsweep-written.json").unlink()
    (tmp_path / ".written").write_text("\n".join(file.relative_to(tmp_path).as_posix() for file in files))
    for file in (tmp_path / ".written", *files):
        os.utime(file, (1000, 1000))

    with pytest.raises(InputError, match=r"report\.html exists"):
        write_page(results(2, "other-sweep"), tmp_path)
    os.utime(files[-1], (1060, 1060))  # edited a minute later
    with pytest.raises(InputError, match=f"{files[-1].name} exists"):
        write_page(results(2), tmp_path)
    os.utime(files[-1], (1001, 1001))
    write_page(results(2), tmp_path)
    assert (tmp_path / "tables/results.csv").read_text().split() == ["score", "2"]


def test_a_paper_gets_each_interval_beside_its_estimate_and_the_csv_keeps_them_apart(tmp_path):
    rows = [["ours", 0.8561, 3, 0.8279, 0.8822], ["one seed", -0.5, 1, None, None]]
    write_page(
        Page("", "", {"": [Table("t", "", ["model", "auroc", "seeds", "low", "high"], rows, estimate="auroc")]}),
        tmp_path,
    )
    latex = (tmp_path / "tables/t.tex").read_text()
    assert (
        r"ours & 0.856 [0.828, 0.882] & 3 \\" in latex and r"one seed & $-$0.500 & 1 \\" in latex and "low" not in latex
    )
    assert "0.856 [0.828, 0.882]" in WrittenPage(tmp_path).text
    assert WrittenPage(tmp_path).table("t").loc["ours", "low"] == 0.8279


def test_an_interval_and_a_deviation_have_their_estimates_decimals(tmp_path):
    rows = [["lead", 0.0221, 0.00031, 0.00547, 0.039], ["tiny", 0.00221, 0.00031, 0.00154, 0.0039]]
    write_page(Page("", "", {"": [Table("t", "", ["", "x", "sd", "low", "high"], rows, estimate="x")]}), tmp_path)
    latex = (tmp_path / "tables/t.tex").read_text()
    assert r"0.022 [0.005, 0.039] & 0.000 \\" in latex and r"0.00221 [0.00154, 0.0039] & 0.00031 \\" in latex
