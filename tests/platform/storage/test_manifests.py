from dataclasses import replace

from medsweep.storage.manifests import shared_patients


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
