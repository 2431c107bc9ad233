"""`medsweep evaluate`: a registered model on another data set."""

from collections.abc import Collection, Mapping, Sequence

from medsweep.console import say, say_table
from medsweep.export.loading import LoadedModel
from medsweep.export.overlap import find_overlap
from medsweep.storage.manifests import save_manifest
from medsweep.storage.openings import record_test_opening
from medsweep_datasets import Shards
from medsweep_datasets.shards.manifest import Scored
from medsweep_datasets.shards.units import unit_of
from medsweep_models import Objective, Score
from medsweep_models.external import scorer_of
from medsweep_models.metrics.bootstrap import estimate_text


def evaluate_model(model: LoadedModel, data: Shards, split: Scored) -> None:
    """Print the model's scores beside the baselines'. Patients whom it has seen are left out of the first table."""
    scorer, manifest, unit = scorer_of(model), data.manifest, unit_of(data.manifest)
    data.verify()
    scores: dict[str, Score] = scorer.score(model, data, split)
    save_manifest(manifest)
    openings = split != "validation" and record_test_opening(manifest.digest, f"evaluate-{model.id}")
    whom = "All" if split == "all" else f"The {split} split"
    say(f"{whom} of {manifest.name} ({manifest.digest[:8]}). {scorer.method(model, data, split)}")
    seen, finding = find_overlap(model, manifest, split)
    say(finding)

    objectives, scored = scorer.objectives(model, data), {*next(iter(scores.values())).patients}
    if scored <= seen:
        say(f"\nThere is no fair score: the model has seen all of the {unit} that can be scored.")
    else:
        say(f"\nScore{', without the overlap' * bool(seen & scored)} [95% interval over {unit}]")
        _say_scores({name: _without(score, seen) for name, score in scores.items()}, objectives, unit)
    if seen & scored:
        say("\nWith the overlap, which flatters the model")
        _say_scores({f"{name}, with the overlap": score for name, score in scores.items()}, objectives, unit)
    if openings:
        say(f"\nOpenings of test splits with any of these {unit}, by everything in this storage: {openings}.")


def _without(score: Score, patients: Collection[str]) -> Score:
    kept = [place for place, patient in enumerate(score.patients) if patient not in patients]
    return Score({}, [score.patients[place] for place in kept], {n: c[kept] for n, c in score.per_patient.items()})


def _say_scores(scores: Mapping[str, Score], tables: Sequence[Sequence[Objective]], unit: str) -> None:
    reasons = list[str]()
    for objectives in tables:
        rows = [["", unit, *(objective.name for objective in objectives)]]
        for name, score in scores.items():
            rows.append([name, f"{len({*score.patients}):,}"])
            for objective in objectives:
                text, why_not = estimate_text(objective, score, unit)
                rows[-1].append(text)
                reasons += [why_not] if why_not else []
        say_table(rows)
    for reason in dict.fromkeys(reasons):
        say(f"No interval: {reason}.")
