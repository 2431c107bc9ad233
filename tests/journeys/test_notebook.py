"""The repository's notebook in a real kernel, and then what a user does next."""

import base64
import json

import nbformat
import pytest
from nbclient import NotebookClient

from tests.test_layout import ROOT

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def kernel(make_home):
    """Gives the notebook after its run, a function that runs one more cell, and the home."""
    notebook = nbformat.read(ROOT / "notebooks/own_network.ipynb", as_version=4)
    home = make_home()
    client = NotebookClient(notebook, timeout=600)

    def run(source):
        notebook.cells.append(cell := nbformat.v4.new_code_cell(source))
        client.execute_cell(cell, len(notebook.cells) - 1)
        return json.loads(cell.outputs[-1].data["text/plain"].replace("'", '"')) if cell.outputs else None

    with client.setup_kernel(cwd=home.path, env=home.environment):
        for number, cell in enumerate(notebook.cells):
            client.execute_cell(cell, number)
        yield notebook, run, home


def cell_with(notebook, text):
    return next(cell for cell in notebook.cells if cell.cell_type == "code" and text in cell.source)


def test_it_sweeps_plots_and_predicts(kernel):
    notebook, run, home = kernel
    table = cell_with(notebook, "sweep.run").outputs[-1].data["text/html"]
    assert "<table" in table and "models:/risk-hirid-simulated/1" in table
    assert base64.b64decode(cell_with(notebook, "plot.scatter").outputs[-1].data["image/png"]).startswith(b"\x89PNG")
    assert "risk" in cell_with(notebook, "model.predict").outputs[-1].data["text/html"]
    assert [output.get("name") for output in cell_with(notebook, "sweep.run").outputs[:-1]].count("stderr") == 0

    test = home.status(run("result.name"))["results"]["test"]
    assert min(test["winner"]["values"]) > max(0.7, *test["untrained network"]["values"])


def test_a_comment_resumes_and_an_edit_starts_a_new_sweep_which_also_runs_on_ray(kernel):
    notebook, run, home = kernel
    network, first = cell_with(notebook, "class RiskNetwork").source, run("result.name")

    def sweep_after(edited, keywords):
        run(edited)
        call = cell_with(notebook, "sweep.run").source.replace("in_process=True", keywords)
        return run(f"{call}.name")

    assert sweep_after(f"# Another comment.\n\n{network}", "in_process=True") == first
    second = sweep_after(network.replace("ReLU", "Tanh"), "trials=2, confirm=0, no_test=True")
    assert second != first
    assert home.status(second)["trials"][0]["score"] != home.status(first)["trials"][0]["score"]
    assert sweep_after(network.replace("ReLU", "Tanh"), "trials=3, confirm=0, no_test=True") == second
