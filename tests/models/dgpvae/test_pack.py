"""The pack against the readable module."""

from dataclasses import replace
from unittest.mock import patch

import pytest
import torch

from medsweep_datasets import Shards
from medsweep_models.dgpvae import RECIPE, Config
from medsweep_models.dgpvae.packed.pack import StackedPack
from medsweep_models.dgpvae.packed.steppers import Stepper
from medsweep_models.training.memory import PeakMemory

CPU = torch.device("cpu")
PAPER = Config(precision="float32")
SMALL = replace(PAPER, batch_size=16, conv_channels=16, encoder_widths=(16, 8), decoder_widths=(32,))
DEVICES = [
    CPU,
    pytest.param(torch.device("cuda"), marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")),
]


def variant(config, latent_dim, **changes):
    return replace(config, latent_dim=latent_dim, length_scales=(9.0, 2.0), **changes)


def readable_losses(config, data, steps, device=CPU):
    trial = RECIPE.build(config, data, 7, device)
    history = [trial.step() for _ in range(steps)]
    return {term: torch.stack([terms[term] for terms in history]).cpu() for term in ("nll", "kl", "loss")}


def pack_of(configs, data, device=CPU, may_compile=False):
    """The trial named "ours" gets the readable one's seed."""
    pack = StackedPack(next(iter(configs.values())), data, device, may_compile)
    for seed, (key, config) in enumerate(configs.items()):
        pack.add(key, config, 7 if key == "ours" else seed, None)
    return pack


def assert_losses_agree(found, expected, tolerance=1e-4):
    torch.testing.assert_close({term: found[term] for term in expected}, expected, rtol=tolerance, atol=0)


@pytest.mark.parametrize("device", DEVICES, ids=str)
def test_the_papers_trial_agrees_for_50_steps_alone_and_beside_others(icu_data, device):
    expected = readable_losses(PAPER, icu_data, 50, device)
    assert_losses_agree(pack_of({"ours": PAPER}, icu_data, device).train(50)["ours"], expected)

    neighbours = {"wider": variant(PAPER, 16, posterior="signed"), "exploding": variant(PAPER, 4, learning_rate=1e30)}
    losses = pack_of({**neighbours, "ours": PAPER}, icu_data, device).train(50)
    assert losses["exploding"]["loss"][-1].isnan()
    assert_losses_agree(losses["ours"], expected)


@pytest.mark.parametrize("slot", range(3))
@pytest.mark.parametrize(
    "changes",
    [
        {"beta": 0.01, "posterior": "signed"},
        {"beta": 8, "kernel": "rbf", "gradient_clip": 10},
        {"kernel": "free_brownian_bridge", "learning_rate": 3e-4},
    ],
    ids=str,
)
def test_every_slot_keeps_its_own_settings(icu_data, slot, changes):
    ours = variant(SMALL, 4, **changes)
    members = [("wider", variant(SMALL, 32)), ("exploding", variant(SMALL, 2, learning_rate=1e30))]
    members.insert(slot, ("ours", ours))
    losses = pack_of(dict(members), icu_data).train(50)
    assert losses["exploding"]["loss"][-1].isnan()
    assert_losses_agree(losses["ours"], readable_losses(ours, icu_data, 50))


def test_where_rounding_is_magnified_each_step_agrees_from_the_same_weights(icu_data):
    ours = replace(PAPER, beta=4, posterior="signed", latent_dim=32, length_scales=(40.0, 5.0), batch_size=16)
    pack, plain = pack_of({"ours": ours}, icu_data), RECIPE.build(ours, icu_data, 7, CPU)
    for _ in range(25):
        plain.load(pack.state("ours"))
        expected = torch.stack([plain.step()["loss"] for _ in range(2)])  # the second shows the update
        assert_losses_agree(pack.train(2)["ours"], {"loss": expected})


def test_a_newcomer_to_a_poisoned_slot_and_its_neighbour_train_as_if_alone(icu_data):
    pack = pack_of({"exploding": replace(SMALL, learning_rate=1e30), "stays": SMALL}, icu_data)
    before = pack.train(10)
    pack.remove("exploding")
    pack.add("ours", SMALL, 7, None)
    after = pack.train(10)
    assert_losses_agree(after["ours"], readable_losses(SMALL, icu_data, 10))

    alone = StackedPack(SMALL, icu_data, CPU, False)
    alone.add("stays", SMALL, 1, None)
    losses = torch.cat([before["stays"]["loss"], after["stays"]["loss"]])
    torch.testing.assert_close(losses, alone.train(20)["stays"]["loss"], rtol=1e-6, atol=0)


@pytest.mark.parametrize("changes", [{}, {"sees_mask": True, "sees_static": True, "outcome_weight": 9}], ids=str)
def test_a_trial_starts_from_the_readable_models_state_bit_for_bit(icu_data, changes):
    ours = variant(SMALL, 3, **changes)
    pack, expected = pack_of({"wider": variant(ours, 6), "ours": ours}, icu_data), RECIPE.build(ours, icu_data, 7, CPU)
    waiting = pack.state("ours")
    pack.score(["ours"], "validation")  # which seats it
    for state in (waiting, pack.state("ours")):
        torch.testing.assert_close(state, expected.state(), rtol=0, atol=0)


def test_a_resize_keeps_each_state_and_setting_and_takes_nothing_to_the_host(icu_data):
    ours = variant(SMALL, 3, beta=0.3, posterior="signed", learning_rate=3e-3, gradient_clip=5, outcome_weight=7)
    pack = pack_of({"first": variant(SMALL, 3, outcome_weight=1), "ours": ours}, icu_data)
    losses = [pack.train(2)["ours"]["loss"]]
    for joins, leaves in [("wider", "first"), ("third", None), (None, "wider")]:
        before = pack.state("ours")
        if joins:
            pack.add(joins, variant(SMALL, {"wider": 8, "third": 2}[joins], outcome_weight=1), 0, None)
        if leaves:
            pack.remove(leaves)
        with patch.object(torch.Tensor, "cpu", side_effect=AssertionError):
            pack._seat_members()
        torch.testing.assert_close(pack.state("ours"), before, rtol=0, atol=0)
        losses.append(pack.train(2)["ours"]["loss"])
    assert_losses_agree({"loss": torch.cat(losses)}, {"loss": readable_losses(ours, icu_data, 8)["loss"]})


def test_a_graph_outlasts_comings_and_goings_until_its_spare_slots_have_cost_as_much_as_a_new_one(icu_data):
    def idle(stack):
        built.append(stack.slots)
        return Stepper(lambda: torch.zeros(len(stack.terms), stack.slots), "idle")

    built, pack = [], pack_of({str(number): SMALL for number in range(64)}, icu_data)
    pack._graphed = True
    with patch("medsweep_models.dgpvae.packed.pack.fastest_sound_stepper", lambda stack, fast: idle(stack)):
        for _ in range(5):
            pack.train(100)
            pack.add("one more", SMALL, 0, None)
            pack.train(100)
            pack.remove("one more")
        assert built == [64, 80]
        for _ in range(3):
            pack.train(1200)
    assert built == [64, 80, 64]


def test_padded_slots_score_and_resume_as_plain_trials(icu_data):
    ours = variant(SMALL, 4)
    pack = pack_of({"wider": variant(SMALL, 16), "ours": ours}, icu_data)
    pack.train(5)
    plain = RECIPE.build(ours, icu_data, 7, CPU)
    plain.load(pack.state("ours"))
    _, score = pack.score(["wider", "ours"], "validation")
    torch.testing.assert_close(score.per_patient, plain.score("validation").per_patient, atol=1e-3, rtol=0)
    assert score.metrics == pytest.approx(plain.score("validation").metrics, abs=1e-4)
    torch.testing.assert_close(pack.train(3)["ours"]["loss"], torch.stack([plain.step()["loss"] for _ in range(3)]))


@pytest.mark.parametrize("skip_unobserved", [True, False])
def test_both_paths_count_the_same_values(icu_data, skip_unobserved, monkeypatch):
    config = replace(SMALL, skip_unobserved=skip_unobserved)
    everything, windows = readable_losses(config, icu_data, 1), RECIPE.build(config, icu_data, 7, CPU).windows
    values, observed = windows.tables
    monkeypatch.setattr(windows, "tables", (values, observed & (torch.arange(18) < 9)))
    expected = readable_losses(config, icu_data, 1)
    assert (expected["nll"] < everything["nll"]).item() == skip_unobserved
    assert_losses_agree(pack_of({"ours": config}, icu_data).train(1)["ours"], expected)


@pytest.mark.parametrize(
    ("label", "changes"),
    [
        ("died", {"look_ahead": False, "sees_mask": True, "sees_static": True, "rotation": "sparsity"}),
        ("Glucose", {"sees_static": True, "rotation": "time_scale"}),
        (None, {"sees_mask": True, "rotation": "sparsity"}),
    ],
    ids=["a stay's event", "a step's number", "no label"],
)
def test_further_inputs_an_outcome_loss_and_a_rotation_agree_too(tmp_path, label, changes):
    ward, prepared = pytest.importorskip("tests.ward"), pytest.importorskip("tests.own_table").prepared
    rows = ward.rows(150).assign(age=lambda rows: rows.index // 12 % 50, died=lambda rows: rows.index // 12 % 2)
    rows.loc[::3, ["MAP", "Glucose"]] = None
    prepared(
        tmp_path, rows, stay="stay", time="minute", label=label, inputs=["age"], ignore=["died"] * (label != "died")
    )
    data, ours = Shards(tmp_path / "shards"), variant(SMALL, 3, outcome_weight=40, **changes)
    pack = pack_of({"wider": variant(ours, 6, outcome_weight=3, rotation="none"), "ours": ours}, data)
    losses = pack.train(20)["ours"]
    assert_losses_agree(losses, readable_losses(ours, data, 20))
    assert ("outcome_nll" in losses) == bool(label)
    plain = RECIPE.build(ours, data, 7, CPU)
    plain.load(pack.state("ours"))
    torch.testing.assert_close(
        pack.score(["wider", "ours"], "validation")[1].metrics, plain.score("validation").metrics, atol=1e-3, rtol=0
    )


def test_bfloat16_follows_float32(icu_data):
    found = pack_of({"ours": replace(SMALL, precision="bfloat16")}, icu_data).train(30)["ours"]
    assert_losses_agree(found, readable_losses(SMALL, icu_data, 30), tolerance=2e-2)


@pytest.mark.parametrize(
    "changes",
    [{}, {"window": 100, "latent_dim": 16}, {"batch_size": 512, "sees_mask": True}, {"decoder_widths": (1024, 1024)}],
    ids=str,
)
def test_the_estimate_of_memory_bounds_what_training_and_scoring_take(icu_data, changes):
    config = replace(PAPER, **changes)
    RECIPE.build(config, icu_data, 0, CPU).score("validation")  # loads the data, which is not the pack's
    pack = pack_of({"ours": config, "other": config}, icu_data)
    estimate = pack.peak_bytes()
    with PeakMemory() as peak:
        pack.train(1)
        pack.score(["ours", "other"], "validation")
    assert peak.bytes < estimate < 4 * peak.bytes


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.filterwarnings("error:Training without compilation")
def test_a_cuda_graph_trains_a_slot_that_is_refilled_in_place(icu_data):
    cuda = torch.device("cuda")
    pack = pack_of({"first": SMALL, "other": variant(SMALL, 16)}, icu_data, cuda, may_compile=True)
    pack.train(5)
    pack.remove("first")
    pack.add("ours", SMALL, 7, None)
    assert_losses_agree(pack.train(50)["ours"], readable_losses(SMALL, icu_data, 50, cuda))
