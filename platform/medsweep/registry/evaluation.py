"""`medsweep evaluate`: a registered model on another data set."""

from collections.abc import Collection, Sequence

import pandas as pd
import torch

from medsweep.display.console import say, say_table
from medsweep.registry.loading import LoadedModel
from medsweep.storage.layout import record_test_opening, storage_root
from medsweep.storage.manifests import SEEN_SPLITS, have_one_publisher, load_manifest, shared_patients
from medsweep_datasets import Shards
from medsweep_datasets.raw.export import to_spreadsheet_csv
from medsweep_datasets.shards.manifest import Manifest, Split
from medsweep_models import Objective, Score
from medsweep_models.external import scorer_of
from medsweep_models.metrics.bootstrap import patient_interval, statistic_of


def evaluate_model(model: LoadedModel, data: Shards, split: Split) -> None:
    scorer, manifest = scorer_of(model.wrapper), data.manifest
    data.verify()
    scores: dict[str, Score] = scorer.score(model.wrapper, model.config, model.settings, data, split)
    openings = split == "test" and record_test_opening(manifest.digest, f"evaluate-{model.id}")

    say(f"The {split} split of {manifest.name} ({manifest.digest[:8]}). {scorer.METHOD}")
    seen = _name_the_overlap(model, manifest, split)
    if 0 < len(seen & {*scores["model"].patients}) < len({*scores["model"].patients}):
        scores |= {f"{name}, without the overlap": _without(score, seen) for name, score in scores.items()}
    objectives = scorer.objectives(data)
    rows = ([name, f"{len({*score.patients}):,}", *_cells(objectives, score)] for name, score in scores.items())
    say("\nScore [95% bootstrap interval over patients]")
    say_table([["", "patients", *(objective.name for objective in objectives)], *rows])
    if openings:
        say(f"\nOpenings of this test split, by everything in this storage: {openings}.")


def _name_the_overlap(model: LoadedModel, manifest: Manifest, split: Split) -> set[str]:
    """The ids go to the storage, since this output may end up in a log."""
    swept = manifest if manifest.digest == model.data_digest else load_manifest(model.data_digest)
    if swept is None:
        say(f"Overlap was NOT checked: {storage_root()} is not the storage of this model's sweep.")
        return set()
    if not have_one_publisher(swept, manifest):
        say(f"Overlap was not checked: the model's data, {swept.name}, has ids of another source.")
        return set()
    shared = {seen: shared_patients(swept, [seen], manifest, split) for seen in SEEN_SPLITS}
    if not any(shared.values()):
        say("No overlap: by their ids, none of these patients trained or chose the model.")
        return set()
    table = pd.DataFrame([(id, seen) for seen, ids in shared.items() for id in ids], columns=["patient", "seen_in"])
    name = f"overlaps/{swept.digest[:8]}-{manifest.digest[:8]}-{split}.csv"
    storage_root().write(name, to_spreadsheet_csv(table).encode())
    say(
        f"OVERLAP: of these {len(manifest.splits[split]):,} patients, {len(shared['train']):,} trained the model and "
        f"{len(shared['validation']):,} helped to choose it. Their ids are in {storage_root()}/{name}."
    )
    return set(table["patient"])


def _without(score: Score, patients: Collection[str]) -> Score:
    kept = [place for place, patient in enumerate(score.patients) if patient not in patients]
    return Score({}, [score.patients[place] for place in kept], {n: c[kept] for n, c in score.per_patient.items()})


def _cells(objectives: Sequence[Objective], score: Score) -> list[str]:
    cells = []
    for objective in objectives:
        value, interval = statistic_of(objective)(score.per_patient), patient_interval(objective, [score])
        cells.append(
            "{:.3f} [{:.3f}, {:.3f}]".format(value, *interval) if interval and torch.isfinite(value) else "undefined"
        )
    return cells
