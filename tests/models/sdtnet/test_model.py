"""The networks and losses against the published figures, and who learns from what."""

import math
from dataclasses import replace

import pytest
import torch

from medsweep_models import Replicas
from medsweep_models.sdtnet import Config, SDNet, SDNetConfig, SDTNet, UNet, UNetConfig, losses
from medsweep_models.sdtnet.batches import Batches
from medsweep_models.sdtnet.networks.discriminator import Discriminator
from medsweep_models.sdtnet.networks.warp import Warp
from medsweep_models.sdtnet.updates import Updates

CPU = torch.device("cpu")
SMALL = Config(base_width=4, transformer_width=2, batch_size=2, precision="float32")


def count(module):
    return sum(weight.numel() for weight in module.parameters())


@pytest.mark.parametrize(
    ("size", "modality", "transformer", "discriminator", "sdnet", "sdtnet"),
    [
        (128, 41_792, 849_304, 11_211_713, 22_050_269, 22_899_573),
        (224, 109_376, 1_955_992, 11_346_881, 22_117_853, 24_073_845),
    ],
)
def test_parameter_counts(size, modality, transformer, discriminator, sdnet, sdtnet):
    with torch.device("meta"):
        model = SDTNet(Config(), size)
        assert {name: count(part) for name, part in model.named_children()} == {
            "encoder": 21_943_432,
            "modality": modality,
            "decoder": 22_929,
            "segmentor": 42_116,
            "transformer": transformer,
        }
        assert (count(SDNet(SDNetConfig(), size)), count(model)) == (sdnet, sdtnet)
        assert (count(Discriminator(64, size)), count(UNet(UNetConfig()))) == (discriminator, 21_943_172)


def test_worked_losses():
    pixels = torch.tensor([[0.7, 0.1, 0.1, 0.1], [0.6, 0.2, 0.1, 0.1], [0.2, 0.6, 0.1, 0.1], [0.1, 0.1, 0.3, 0.5]])
    terms = losses.supervised_terms(pixels.log().T[None, :, None], torch.eye(4)[[0, 0, 1, 3]].T[None, :, None])
    real, predicted = torch.tensor([0.8]), torch.tensor([0.3])
    found = [
        *terms.values(),
        losses.kl_to_standard_normal(torch.tensor([[1.0, 0]]), torch.tensor([[0, math.log(4)]])),
        losses.discriminator_loss(real, predicted),
        losses.adversarial_loss(predicted),
    ]
    assert [value.item() for value in found] == pytest.approx([0.5, 1.6377, 0.6638, 1.3069, 0.065, 0.245], abs=1e-4)


def test_the_batch_loss_by_hand_and_on_an_empty_slice():
    pixels = torch.tensor([[0.7, 0.1, 0.1, 0.1], [0.6, 0.2, 0.1, 0.1], [0.2, 0.6, 0.1, 0.1], [0.1, 0.1, 0.3, 0.5]])
    logits = pixels.log().view(2, 2, 4).movedim(-1, 1)[..., None].requires_grad_()  # the first slice is empty
    masks = torch.eye(4)[[0, 0, 1, 3]].view(2, 2, 4).movedim(-1, 1)[..., None]
    terms = losses.batch_terms(logits, masks)
    assert terms["dice_loss"].item() == pytest.approx(1 - (2.2 / 3 + 1 / 1.6 + 2 / 2.8) / 3)
    assert terms["cross_entropy"].item() == pytest.approx(-math.log(0.7 * 0.6 * 0.6 * 0.5) / 4)
    ours, papers = (
        torch.autograd.grad(found["dice_loss"], logits)[0][0, 1:]
        for found in (terms, losses.supervised_terms(logits, masks))
    )
    assert ours.min() > 1e-3 > 1e-9 > papers.abs().max()


@pytest.mark.parametrize("transformer", ["paper", "identity", "warp"])
def test_only_the_papers_transformer_starts_away_from_the_identity(cardiac_data, transformer):
    updates, batch = start(replace(SMALL, transformer=transformer), cardiac_data)
    terms, _ = updates.model(batch, updates.discriminator)
    assert (abs(terms["temporal"] - terms["temporal_if_unchanged"]) < 1e-4) == (transformer != "paper")


def test_a_warp_moves_anatomy_and_image_by_its_displacement_times_dt():
    warp, image = Warp(channels=2, width=2, code_size=2), torch.rand(2, 1, 32, 32)
    torch.nn.init.constant_(warp.head.bias[:1], 0.5)  # 4 pixels along the last axis, over a whole contraction
    anatomy, moved = warp(image.expand(-1, 2, -1, -1), torch.tensor([[0, 1], [0.5, 0.25]]), image)
    for example, pixels in enumerate((4, 1)):
        torch.testing.assert_close(moved[example, ..., :-pixels], image[example, ..., pixels:])
    torch.testing.assert_close(anatomy[:, :1], moved)


def test_the_ramp_scales_all_but_the_supervised_loss_and_hardens_the_anatomy(cardiac_data):
    updates, batch = start(replace(SMALL, cycle_steps=4, ramp_cycles=1, lambda0=2.0), cardiac_data)
    (ramped, _), (full, _) = (updates.model(batch | own, updates.discriminator) for own in ({}, {"ramp": 1}))
    assert ramped["loss"].item() == pytest.approx((full["loss"].item() + 3 * 2 * full["supervised"].item()) / 4)
    soft, between, hard = (updates.model.anatomy(batch["labelled"], hardness=h) for h in (0.0, 0.25, None))
    torch.testing.assert_close(soft.sum(1), torch.ones_like(soft[:, 0]))
    torch.testing.assert_close(between, 0.75 * soft + 0.25 * hard)


def start(config, data):
    updates = Updates(config, 0, CPU, Replicas())
    return updates, Batches(updates.model, data, 0, CPU, Replicas()).at(0)


def gradients(config, data):
    updates, batch = start(config, data)
    terms, _ = updates.model(batch, updates.discriminator)
    terms["loss"].backward()
    parts = updates.model.named_children()
    return terms, {name: torch.cat([w.grad.flatten() for w in p.parameters() if w.requires_grad]) for name, p in parts}


@pytest.mark.parametrize(
    ("weight", "reached"),
    [
        ("lambda0", {"encoder", "segmentor"}),
        ("lambda1", {"encoder", "modality", "decoder"}),
        ("lambda2", {"encoder", "segmentor"}),
        ("lambda3", {"encoder", "transformer"}),
        ("lambda_kl", {"encoder", "modality"}),
    ],
)
def test_each_weight_reaches_its_modules_and_leaves_the_logged_terms(cardiac_data, weight, reached):
    terms, before = gradients(SMALL, cardiac_data)
    changed_terms, after = gradients(replace(SMALL, **{weight: 3.0}), cardiac_data)
    assert {name for name in before if not torch.equal(before[name], after[name])} == reached
    assert {name for name in terms if terms[name] != changed_terms[name]} == {"loss"}


def test_each_update_changes_only_its_own_network(cardiac_data):
    updates, batch = start(SMALL, cardiac_data)

    def changed_since(before):
        return {name.split(".")[0] for name, tensor in updates.state().items() if not tensor.equal(before[name])}

    before = updates.state()
    _, predicted = updates.update_model(batch, rate=1e-3)
    assert changed_since(before) == {"model"}
    assert all(weight.grad is None for weight in updates.discriminator.parameters())
    before = updates.state()
    updates.update_discriminator(batch["real_masks"], predicted, rate=1e-3)
    assert changed_since(before) == {"discriminator"}


@pytest.mark.parametrize("conditioned", [False, True])
def test_pathology_reaches_the_transformer_only_if_asked(cardiac_data, conditioned):
    updates, batch = start(replace(SMALL, condition_on_pathology=conditioned), cardiac_data)
    other = {**batch, "code": torch.cat([batch["code"][:, :2], batch["code"][:, 2:].roll(1, 1)], dim=1)}
    ours, theirs = (updates.model(given, updates.discriminator)[0]["temporal"] for given in (batch, other))
    assert (ours != theirs) == conditioned
