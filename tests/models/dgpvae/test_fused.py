"""The GPU's kernels against the plain operations. With no GPU, Triton's interpreter runs them."""

from dataclasses import replace

import pytest
import torch

from medsweep_datasets.icu.outcome import Outcome
from medsweep_models.dgpvae import RECIPE, Config
from medsweep_models.dgpvae.packed.operations import PLAIN
from medsweep_models.dgpvae.packed.stack import Stack
from medsweep_models.icu.windows import TrainingWindows

FUSED = pytest.importorskip("medsweep_models.dgpvae.packed.fused").FUSED
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ODD = Config(latent_dim=3, length_scales=(9.0, 2.0), window=5, conv_width=4, batch_size=7, conv_channels=9)
ODD = replace(ODD, encoder_widths=(20, 6), decoder_widths=(70,), precision="float32")
RICH = replace(ODD, look_ahead=False, sees_mask=True, sees_static=True, outcome_weight=50)
needs_cuda = pytest.mark.skipif(DEVICE.type != "cuda", reason="needs CUDA")
# The interpreter's NumPy warns when it meets a NaN.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@pytest.fixture(autouse=True)
def _empty_tensors_hold_nans(monkeypatch):
    """So that a cell which no kernel writes shows."""

    def poisoned(make):
        return lambda *sizes, **options: (new := make(*sizes, **options)).fill_(
            torch.nan if new.is_floating_point() else 1
        )

    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned(torch.Tensor.new_empty))
    monkeypatch.setattr(torch, "empty_like", poisoned(torch.empty_like))


def stack_of(configs, data, dtype=torch.float32):
    trials = [RECIPE.build(config, data, seed, DEVICE) for seed, config in enumerate(configs)]
    stack = Stack(configs[0], trials[0].windows, len(configs) + 1, max(c.latent_dim for c in configs), dtype)
    for slot, (config, trial) in enumerate(zip(configs, trials, strict=True)):
        stack.put(slot, config, 2**40 + slot, trial.state())
    return stack


def assert_near(found, expected, tolerance, name=""):
    assert (found - expected).norm() <= tolerance * expected.norm(), name


@pytest.mark.parametrize(
    ("shared", "dtype", "tolerance"),
    [
        (ODD, torch.float32, 1e-4),
        (replace(ODD, window=2, conv_width=5, batch_size=70, skip_unobserved=False), torch.float32, 1e-4),
        (RICH, torch.float32, 1e-4),
        pytest.param(replace(RICH, batch_size=131), torch.bfloat16, 5e-2, marks=needs_cuda),
        pytest.param(Config(), torch.float32, 1e-3, marks=needs_cuda),
        pytest.param(replace(ODD, window=130), torch.float32, 1e-3, marks=needs_cuda),
        pytest.param(Config(), torch.bfloat16, 5e-2, marks=needs_cuda),
        pytest.param(replace(ODD, batch_size=131), torch.bfloat16, 5e-2, marks=needs_cuda),
    ],
    ids=[
        "odd sizes",
        "several tiles",
        "rich",
        "rich in bfloat16",
        "paper",
        "long window",
        "paper in bfloat16",
        "odd sizes in bfloat16",
    ],
)
def test_each_slot_gets_the_plain_losses_and_gradients(icu_data, shared, dtype, tolerance):
    narrow = replace(shared, latent_dim=2, length_scales=(4.0,), posterior="signed", beta=0.1, gradient_clip=1)
    configs = [shared, narrow]
    plain, fused = stack_of(configs, icu_data, dtype), stack_of(configs, icu_data, dtype)
    for _ in range(2):
        torch.testing.assert_close(fused.step(FUSED), plain.step(PLAIN), rtol=tolerance, atol=0)
        for slot, config in enumerate(configs):
            found = fused.state(slot, config)
            for name, expected in plain.state(slot, config).items():
                if name.startswith("exp_avg."):  # the gradients so far
                    assert_near(found[name], expected, tolerance, name)
        for ours, theirs in zip(fused.changed_by_training, plain.changed_by_training, strict=True):
            assert_near(ours.double(), theirs.double(), tolerance)
            ours.copy_(theirs)


def test_the_draws_are_the_same_bits(icu_data):
    seeds, steps = torch.tensor([[0, 2**31 + 5, 2**62 + 1], [0, 77, 2**31]], device=DEVICE)
    keys = PLAIN.example_keys(seeds, steps, 70)
    assert torch.equal(FUSED.example_keys(seeds, steps, 70), keys)
    assert torch.equal(FUSED.standard_normal(keys, 3, 11), PLAIN.standard_normal(keys, 3, 11))

    windows = RECIPE.build(ODD, icu_data, 0, DEVICE).windows
    wide = torch.randn(len(windows.tables[0]), 37, generator=torch.Generator().manual_seed(0)).to(DEVICE)
    windows = type(windows)(icu_data, ODD.window, DEVICE)
    windows.variables, windows.tables = 37, (wide, wide > 0)
    for config in (ODD, RICH, replace(RICH, sees_mask=False)):
        found, expected = (operations.inputs(windows, keys, config, torch.float32) for operations in (FUSED, PLAIN))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_unobserved_values_do_not_count():
    decoded, x = torch.randn(2, 2, 3, 900, generator=torch.Generator().manual_seed(0)).to(DEVICE)
    losses = [operations.nll(decoded.requires_grad_(), x, x > 0) for operations in (FUSED, PLAIN)]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, decoded, x.new_tensor([2, 3])) for loss in losses))


@pytest.mark.parametrize(("kind", "per_step"), [("binary", False), ("number", False), ("number", True)])
def test_the_outcome_head_gives_the_plain_loss_and_gradients_and_skips_unknown_labels(icu_data, kind, per_step):
    windows, random = TrainingWindows(icu_data, 3, DEVICE), torch.Generator().manual_seed(0)
    labels = torch.randn(len(windows.tables[0] if per_step else windows.static_table), generator=random)
    labels = (labels > 0).float() if kind == "binary" else labels
    labels[::3] = torch.nan
    windows.outcome, windows.label_table = Outcome("any", kind, per_step), labels.to(DEVICE)
    keys = PLAIN.example_keys(*torch.tensor([[1, 2], [3, 4]], device=DEVICE), 37)
    shapes = (2, 2, 5), (2, 2, 1), (2, 15, 3 * 37)
    weight, bias, outputs = leaves = [torch.randn(s, generator=random).to(DEVICE).requires_grad_() for s in shapes]
    losses = [operations.head_nll((weight, bias), outputs[:, :5], windows, keys) for operations in (FUSED, PLAIN)]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, leaves, bias.new_tensor([2, 3])) for loss in losses))


def test_gradients_of_any_strides_are_joined_clipped_and_scaled_as_plain_ones():
    whole = torch.randn(3, 70, 90, generator=torch.Generator().manual_seed(0)).to(DEVICE)
    whole[2, 0, 0] = torch.nan
    parts = [whole[:, :1, 0], whole[:, 5:60], whole[:, :, 7:9], whole[:, 3, :3], whole.mT[:, :11]]
    steps, (rates, clips) = torch.tensor([1, 40_000, 7], device=DEVICE), whole.new_tensor([[1, 2, 3], [1, 1e4, 1]])
    found, expected = (operations.joined_gradient(parts, 8256, steps, rates, clips) for operations in (FUSED, PLAIN))
    torch.testing.assert_close(found, expected, rtol=2e-6, atol=0, equal_nan=True)


def test_a_nan_shows_in_its_own_slot_alone(icu_data):
    valid, poisoned = stack_of([ODD, ODD], icu_data), stack_of([ODD, ODD], icu_data)
    state = poisoned.state(0, ODD)
    state["weights.encoder.conv.bias"][0] = torch.nan
    poisoned.put(0, ODD, 0, state)
    found, expected = poisoned.step(FUSED), valid.step(FUSED)
    assert found[:, 0].isnan().all()
    assert torch.equal(found[:, 1], expected[:, 1])
