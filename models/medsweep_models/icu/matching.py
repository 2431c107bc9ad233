"""Whether a data set's variables mean what a registered ICU model's do."""

from medsweep_datasets import InputError, Shards
from medsweep_datasets.icu.hirid import stage_of
from medsweep_datasets.icu.preprocessing import Grid
from medsweep_datasets.icu.renamed import ignore_flags
from medsweep_datasets.icu.stays import KIND, grid_of
from medsweep_datasets.raw.names import plain
from medsweep_datasets.registered import RegisteredModel


def model_columns(model: RegisteredModel, data: Shards) -> list[int]:
    """For each of the data's variables, its place among the model's. Refuses data that the model would misread."""
    name = data.manifest.name
    if data.manifest.kind != KIND:
        raise InputError(f"This model takes ICU time series, and {name} holds {data.manifest.kind}.")
    ours, theirs = Grid.from_dict(model.settings["grid"]), grid_of(data)
    places = {plain(variable): place for place, variable in enumerate(ours.names)}
    faults = []
    if (stage := model.settings["stage"]) and stage_of(data.manifest) not in (stage, None):
        faults.append(f"It is from HiRID's {stage_of(data.manifest)} stage. Prepare it with --stage {stage}.")
    if theirs.step_minutes != ours.step_minutes:
        faults.append(f"Its step is {theirs.step_minutes} minutes. Prepare it with --step {ours.step_minutes}m.")
    if unknown := [variable for variable in theirs.names if plain(variable) not in places]:
        absent = [variable for variable in ours.names if plain(variable) not in map(plain, theirs.names)]
        renaming = f" It lacks the model's {', '.join(absent)}: rename any that is one of those." * bool(absent)
        faults.append(f"The model does not know {', '.join(unknown)}.{renaming} To leave them out, prepare it with")
        faults.append(f"  {ignore_flags(unknown)}")
    for given in theirs.variables:
        if (place := places.get(plain(given.name))) is None:
            continue
        known = ours.variables[place]
        if known.unit and given.unit and _unit(known.unit) != _unit(given.unit):
            faults.append(f"{given.name} is in {given.unit}, and the model takes {known.unit}. Convert it.")
        if known.scale != given.scale:
            faults.append(f"{given.name} has the scale {given.scale}. Give it {known.scale} in --concepts.")
    if faults:
        raise InputError("\n  ".join([f"{name} is not what this model was trained on:", *faults]))
    return [places[plain(variable)] for variable in theirs.names]


def _unit(written: str) -> str:
    return "".join(written.casefold().split())
