"""The README of an exported study: its result, and the commands that repeat it."""

import re
import shlex
from collections.abc import Iterator, Sequence

from medsweep.journal.segments import segment_count
from medsweep.journal.state import SweepState
from medsweep.journal.status import read_state
from medsweep.pages.tables import as_markdown, markdown_text
from medsweep.report.commands import is_script, last_command, portable_command, winner_flags
from medsweep.report.rows import cohort_size, dvc_text, registered_row, results_table, settings_table, title_of
from medsweep.storage.layout import CARD_FILE, CHANGES_FILE, REQUIREMENTS_FILE, sweep_folder
from medsweep_datasets.readers import READERS
from medsweep_datasets.shards.manifest import OWN_DATA, Manifest

_USING_THE_MODEL = f"""\
## Using the model

It needs only `pip install -r model/requirements.txt`. [Its card](model/{CARD_FILE}) describes its input and output.

```python
import mlflow

model = mlflow.pyfunc.load_model("model")
print(model.predict(model.input_example))
```"""

_WHERE_RAW = "Set `RAW` to the raw file or a folder of them all, and put here any other file that a flag names. "
_OF_THE_SEARCH = ("trials", "confirm", "time_limit", "warm_start", "folds", "require")


def readme(
    state: SweepState,
    manifest: Manifest | None,
    kind: str | None,
    has_script: bool,
    has_diff: bool,
    lacks: Sequence[str],
) -> str:
    """`kind` is that of the model, if the export has one."""
    assert state.started
    created, origin = state.created, state.started.provenance
    data = f"{created.data_name}, with {cohort_size(manifest)}" if manifest else created.data_name
    terms = manifest and manifest.settings.get("credit")
    contents = [
        ["Path", "Holds"],
        ["report/report.html", "the report, with its tables and figures beside it"],
        ["trials.csv", "every trial's settings and score"],
        *[["model/", "the winner, as an MLflow model"]] * bool(kind),
        *[["code/", "the code as it ran, with medsweep itself"]] * bool(state.started.snapshot),
        *[[REQUIREMENTS_FILE, "the version of every library"]] * bool(state.started.snapshot),
        *[[CHANGES_FILE, "the changes to the code that were not committed"]] * has_diff,
    ]
    parts = [
        f"# {created.name}",
        markdown_text(
            f"A sweep of {created.identity['recipe']} on {data}. Source and terms: {terms or 'not recorded'}."
        ),
        "This folder holds no patient's data. For research only; not a medical device.",
        as_markdown(contents),
        *map(markdown_text, lacks),
        "## Results",
        *map(markdown_text, title_of(state).split("\n")),
        as_markdown(results_table(state)),
        *map(markdown_text, registered_row(state)),
        as_markdown(settings_table(state.winning_settings)) if state.winning_settings else "",
        _USING_THE_MODEL if kind else "",
        "## Repeating it",
        f"It ran at commit `{origin.get('git_commit')}`, with `{origin.get('versions')}`.",
        *_repeating(state, manifest, kind, has_script),
    ]
    return "\n\n".join(part.rstrip("\n") for part in parts if part) + "\n"


def _repeating(state: SweepState, manifest: Manifest | None, kind: str | None, has_script: bool) -> list[str]:
    assert state.started and state.chosen
    is_demo = bool(re.search(r"--data[ =]demo( |$)|data='demo'", state.started.command))
    data, parts = "demo" if is_demo else "shards", []
    if state.started.snapshot:
        parts += ["In a new environment:", f"```console\npip install -r {REQUIREMENTS_FILE}\n```"]
        parts += ["Then, from this folder, use the code that ran:", _shell('export PYTHONPATH="$PWD/code"')]
    parts += [] if is_demo else _preparing(state, manifest)
    parts += [f"It starts from `{state.pretrained}`, which is not in this folder."] * bool(state.pretrained)
    if kind in ("icu-series", "scans") and (score := state.model_score("test")) is not None:
        parts += [f"This scores the model on the test split again. The sweep found {score:.3f}."]
        parts += [_shell(f"python -m medsweep evaluate model --data {data}")]
    if not (has_script and is_script(state)):
        command = shlex.join(portable_command(state, data)) if is_script(state) else last_command(state)
        return [*parts, f"The sweep was started with:\n\n```text\n{command}\n```"]
    if state.confirmations and state.search_trials:
        command_words = portable_command(state, data, "code/", without=_OF_THE_SEARCH)
        alone = [*command_words, "--trials=1", f"--confirm={len(state.chosen.trials)}", *winner_flags(state)]
        parts += ["This trains only the winner again, on the same seeds. On like hardware, it gets the same scores."]
        parts += [_shell(shlex.join(alone))]
    parts += ["This repeats the whole search. On other devices, ASHA may meet trials in another order and stop others."]
    commands = [*_built_on(state, data), _repeating_command(state, data)]
    parts[-1] += " It builds on the sweeps before it." * (len(commands) > 1)
    return [*parts, _shell("\n".join(dict.fromkeys(commands)))]


def _built_on(state: SweepState, data: str) -> Iterator[str]:
    """The commands of the sweeps that it learnt from or continued, in their order."""
    continued = [state.created.predecessor] * state.created.is_continuation
    for name in filter(None, [*(lesson.sweep for lesson in state.lessons), *continued]):
        earlier = read_state(name) if segment_count(sweep_folder(name)) else None
        if not (earlier and earlier.created.time < state.created.time and is_script(earlier)):
            yield f"# {name} is not stored with a command."
            continue
        digest = earlier.created.identity["data"]
        own_data = data if digest == state.created.identity["data"] else digest[:8]
        yield from _built_on(earlier, own_data)
        yield _repeating_command(earlier, own_data, name)


def _repeating_command(state: SweepState, data: str, name: str | None = None) -> str:
    """A continuation is asked for by the name of the sweep that it began as."""
    created = state.created
    while created.is_continuation and (name := created.predecessor) and segment_count(sweep_folder(name)):
        created = read_state(name).created
    return shlex.join([*portable_command(state, data, "code/"), *(["--name", name] if name else [])])


def _preparing(state: SweepState, manifest: Manifest | None) -> list[str]:
    assert state.started
    digest, in_dvc = state.created.identity["data"], dvc_text(state.started.data_origin)
    if manifest and manifest.kind == OWN_DATA:
        return [f"Put the data where the script reads it. The sweep must show the digest `{digest[:8]}` for it."]
    expected = f"The shards must get the digest `{digest}`." + f" In DVC they are {markdown_text(in_dvc)}." * bool(
        in_dvc
    )
    if not (manifest and (reader := READERS.get(manifest.settings.get("source", "")))):
        return [f"Prepare the data in `shards/`. {expected}"]
    flags, raw = shlex.join(manifest.prepared_with or []), '"$RAW" ' if reader.how_to_get else ""
    command = f"python -m medsweep prepare {reader.name} {raw}--out shards {flags}"
    advice = _WHERE_RAW * bool(reader.how_to_get)
    if manifest.prepared_with is None:
        advice += "The flags that first prepared it are not recorded. "
    how_to_get = [reader.how_to_get] * reader.is_published
    return [*how_to_get, f"{advice}{expected}", _shell(command.strip())]


def _shell(command: str) -> str:
    return f"```sh\n{command}\n```"
