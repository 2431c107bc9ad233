"""Which of a registered segmenter's classes stands for each class of another data set."""

import re

from medsweep_datasets import InputError

# What cardiac data sets call ACDC's three classes, without underscores.
_SYNONYMS = {
    "lv": r"(lv|leftventric(le|ular))(c|bp|cavity|bloodpool)?",
    "rv": r"(rv|rightventric(le|ular))(c|bp|cavity|bloodpool)?",
    "myo": r"(lv|leftventric(le|ular))?myo(cardium)?|lvm|mlv",
}

Classes = dict[int, str]  # the name of each label, without the background


def has_name(name: str) -> bool:
    """A class that no dataset.json names is called by its number."""
    return not re.fullmatch(r"label_\d+", name)


def match_classes(model: Classes, data: Classes) -> dict[int, int]:
    """The model's label for each of the data's: by name where both classes have one, and otherwise by number."""
    matches = {}
    for label, name in data.items():
        namesakes = [own for own in model if has_name(name) and _spelling(model[own]) == _spelling(name)]
        if namesakes:
            matches[label] = next((own for own in namesakes if model[own] == name), namesakes[0])
        elif label in model and not (has_name(name) and has_name(model[label])):
            matches[label] = label
    taken = list(matches.values())
    if unmatched := {label: data[label] for label in data if taken.count(matches.get(label, 0)) != 1}:
        raise InputError(
            f"This model's classes are {listed(model)}, and none stands for the data's {listed(unmatched)} alone. "
            "Give each class the model's name for it in the data's dataset.json, and prepare the data again."
        )
    return matches


def right_ventricle_among(names: list[str]) -> int | None:
    """Its place, if these are a heart's classes. A brain has ventricles too, but no myocardium."""
    spellings = [_spelling(name) for name in names]
    return spellings.index("rv") if {"rv", "myo"} <= set(spellings) else None


def listed(classes: Classes) -> str:
    return ", ".join(f"{label} {name}" if has_name(name) else str(label) for label, name in classes.items())


def _spelling(name: str) -> str:
    letters = name.replace("_", "")
    return next((usual for usual, others in _SYNONYMS.items() if re.fullmatch(others, letters)), letters)
