"""`medsweep export`: all of a study that can be published, with no patient's data."""

import io
import shlex
import zipfile
from dataclasses import replace
from pathlib import Path

import yaml

from medsweep.export.readme import readme
from medsweep.export.user_code import names_patients, without_secrets
from medsweep.journal.state import SweepState
from medsweep.pages.files import files_of
from medsweep.report.build import report_page
from medsweep.report.commands import is_script, portable_command
from medsweep.storage.layout import CHANGES_FILE, OUR_PACKAGES, model_folder, sweep_folder
from medsweep.storage.manifests import load_manifest
from medsweep_datasets import InputError
from medsweep_datasets.outputs import writing
from medsweep_datasets.shards.manifest import Manifest


def export_study(state: SweepState, out: Path, overwrite: bool) -> list[str]:
    """Returns what the export lacks, for the user."""
    name = state.created.name
    if not (state.is_finished and state.started):
        raise InputError(f"{name} has not finished. `medsweep status {name}` shows how far it is.")
    manifest, lacks = load_manifest(state.created.identity["data"]), list[str]()
    with writing(out, f"the export of {name}", overwrite, private=False) as output:
        files = _snapshot(state, lacks)
        for file in [file for file in files if _is_users(file)]:
            text = without_secrets(files.pop(file).decode(errors="surrogateescape"))
            if names_patients(text, manifest):
                lacks.append(f"{file} is left out, because it holds patients' ids.")
            else:
                files[file] = text.encode(errors="surrogateescape")

        model, kind = _model(state, manifest, lacks)
        files |= model

        has_script = f"code/{state.started.script}" in files
        files["README.md"] = readme(state, manifest, kind, has_script, CHANGES_FILE in files, lacks).encode()
        if is_script(state):  # this machine's paths mean nothing elsewhere, and may name a person
            state.started = replace(state.started, command=shlex.join(portable_command(state, "shards", "code/")))
        files |= {f"report/{file}": content for file, content in files_of(report_page(state)).items()}
        files["trials.csv"] = files["report/tables/trials.csv"]
        for file, content in files.items():
            output.stage(file).write_bytes(content)
        output.remove_earlier()
    return lacks


def _snapshot(state: SweepState, lacks: list[str]) -> dict[str, bytes]:
    assert state.started
    if not state.started.snapshot:
        lacks.append("There is no code, because the release that ran this sweep kept none.")
        return {}
    if not state.started.script:
        lacks.append("There is no script, because the sweep ran in a notebook. Add the notebook, without its outputs.")
    with zipfile.ZipFile(io.BytesIO(sweep_folder(state.created.name).read(state.started.snapshot))) as archive:
        return {file: archive.read(file) for file in archive.namelist() if ".." not in file.split("/")}


def _model(state: SweepState, manifest: Manifest | None, lacks: list[str]) -> tuple[dict[str, bytes], str | None]:
    """Its files and its kind."""
    if not state.exported:
        lacks.append("There is no model, because the sweep registered none.")
        return {}, None
    model = model_folder(sweep_folder(state.created.name), state.exported.trial)
    metadata = yaml.safe_load(model.read("MLmodel"))["metadata"]
    if metadata["format_version"] == 1 and (manifest is None or manifest.scaling):
        lacks.append(
            "The model is left out: the scaling in an ICU model of release 0.1.0 may be one patient's value. "
            f"The sweep's command with --name {state.created.name} --resume-anyway makes the sweep "
            f"{state.created.name}-rescored, whose export has a model."
        )
        return {}, None
    files = {f"model/{file}": model.read(file) for file in model.sizes() if "__pycache__" not in file}
    return files, metadata.get("kind", "arrays")


def _is_users(file: str) -> bool:
    return file == CHANGES_FILE or (file.startswith("code/") and file.split("/")[1] not in OUR_PACKAGES)
