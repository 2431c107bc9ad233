import inspect
import json

import pytest
from ray import tune

from medsweep import PerChannel, When
from medsweep.journal.facts import Created
from medsweep.journal.migration import from_format_1
from medsweep.journal.segments import write_segment
from medsweep.journal.state import SweepState
from medsweep.plan.identity import default_name, source_to_accept
from medsweep.plan.recorded import why_new
from medsweep.space.description import describe
from medsweep.storage.layout import sweep_folder
from medsweep_datasets import InputError

IDENTITY = {"objective": "error", "source": "code", "space": {}, "seed": 0}


def created(name, identity):
    return Created("id", name, "script", identity, "min", [], "data", "model")


def test_a_new_key_neither_renames_nor_refuses_a_stored_sweep_until_it_is_used(new_home):
    unused, used = IDENTITY | {"teacher": None}, IDENTITY | {"teacher": "encoder"}
    old = created(default_name("script", IDENTITY), IDENTITY)
    assert default_name("script", unused) == old.name != default_name("script", used)
    assert source_to_accept(SweepState([old]), unused, resume_anyway=False) is None
    with pytest.raises(InputError, match="the teacher, None -> encoder"):
        source_to_accept(SweepState([old]), used, resume_anyway=True)
    write_segment(sweep_folder(old.name), 0, [old])
    assert why_new(created("new", used), "")[0].endswith(f"{old.name} in: the teacher, None -> encoder.")


def test_a_sweep_is_found_under_the_name_that_it_has_among_damaged_and_newer_ones(new_home):
    sweep_folder("script-00000000").write("journal/00000000.json", b"{")
    sweep_folder("script-00000001").write("journal/00000000.json", b'{"format_version": 99}')
    for name, identity in {"script-00000002": IDENTITY | {"seed": 1}, "script-00000003": IDENTITY}.items():
        write_segment(sweep_folder(name), 0, [created(name, identity)])
    assert default_name("script", IDENTITY) == "script-00000003"
    assert "the seed" in why_new(created("new", IDENTITY | {"seed": 2}), "")[0]


def as_in_format_1(entry):
    """By Ray's own class names and attributes."""
    if isinstance(entry, dict):
        return {name: as_in_format_1(item) for name, item in entry.items()}
    if isinstance(entry, list):
        return [as_in_format_1(item) for item in entry]
    if type(entry).__module__.startswith(("ray.", "medsweep.")) or isinstance(entry, Halves):
        return {"type": type(entry).__qualname__, **as_in_format_1(vars(entry))}
    return inspect.getsource(entry).strip() if inspect.isfunction(entry) else describe(entry)


class Halves(tune.search.sample.Float):
    """A user's own domain."""


def test_every_domain_is_stored_without_rays_private_names_and_as_its_format_1_reads():
    def twice(config):
        return 2 * config["a"]

    entries = [
        *(domain(1, 8) for domain in (tune.uniform, tune.loguniform, tune.randint, tune.lograndint, tune.randn)),
        *(
            domain(2, 8, 2)
            for domain in (tune.quniform, tune.qloguniform, tune.qrandint, tune.qlograndint, tune.qrandn)
        ),
        tune.choice([None, tune.uniform(0, 1)]),
        tune.grid_search([1, 2]),
        tune.sample_from(twice),
        tune.sample_from(lambda config: config["a"] + 1),  # stored with its line
        When(PerChannel(tune.loguniform(1, 40), count="width"), kind="mlp"),
        {"nested": [tune.randint(0, 3), 1]},
        Halves(1, 8).uniform(),
    ]
    space = {str(number): entry for number, entry in enumerate(entries)}
    stored = {"fact": "Created", "identity": {"space": as_in_format_1(space), "search": "random"}}
    assert "._" in json.dumps(stored) and "._" not in json.dumps(describe(space))
    assert from_format_1(stored)["identity"]["space"] == describe(space)
    assert len({json.dumps(entry) for entry in describe(space).values()}) == len(entries)


def test_resume_anyway_accepts_changed_code_and_nothing_else():
    identity = {"objective": "error", "source": "old", "seed": 0}
    state = SweepState([Created("id", "s", "script", identity, "min", [], "data", "model")])
    assert source_to_accept(state, identity | {"source": "new"}, resume_anyway=True) == "new"
    with pytest.raises(InputError, match="or --resume-anyway"):
        source_to_accept(state, identity | {"source": "new"}, resume_anyway=False)
    with pytest.raises(InputError, match="the seed, 0 -> 1"):
        source_to_accept(state, identity | {"source": "new", "seed": 1}, resume_anyway=True)
