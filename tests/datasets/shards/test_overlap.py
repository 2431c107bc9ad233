from dataclasses import replace

import pytest

from medsweep_datasets.shards.overlap import shared_patients


def test_an_id_is_one_person_only_within_one_publishers_data(icu_data):
    ours = replace(icu_data.manifest, fingerprints={})
    others = [
        replace(ours, settings={**ours.settings, "credit": "Reworded"}),
        replace(ours, settings={**ours.settings, "source": "physionet2012"}),
        replace(ours, name="hirid"),
    ]
    assert [shared_patients(ours, ["test"], other, "test") for other in others] == [ours.splits["test"], [], []]


def test_the_same_content_is_one_person_in_any_publishers_data(icu_data):
    ours = icu_data.manifest
    other = replace(ours, settings={**ours.settings, "source": "table"})
    assert shared_patients(ours, ["test"], other, "test") == ours.splits["test"]
    assert shared_patients(ours, ["train", "validation"], other, "test") == []


@pytest.mark.parametrize(
    ("names", "unit", "same_content", "are_shared"),
    [
        (("bern", "basel"), "patients", False, False),
        (("bern", "bern"), "patients", False, True),  # a later export, with their second stays
        (("bern", "bern-later"), "patients", True, True),
        (("table", "table"), "patients", False, True),
        (("table", "table"), "stays", False, False),
        (("table", "table"), "stays", True, True),
    ],
)
def test_users_tables_number_their_patients_alike_only_by_name_or_by_evidence(
    icu_data, names, unit, same_content, are_shared
):
    def table(name, content):
        fingerprints = {"1": [f"{content}1"], "2": [f"{content}2"], "3": ["3" if same_content else f"{content}3"]}
        settings, splits = {"source": "table", "unit": unit}, {"train": ["3"], "test": ["1", "2"]}
        return replace(icu_data.manifest, name=name, settings=settings, splits=splits, fingerprints=fingerprints)

    first, second = table(names[0], "a"), table(names[1], "b")
    assert shared_patients(first, ["test"], second, "test") == ["1", "2"] * are_shared
