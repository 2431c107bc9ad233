"""The compiled step and encoder against the stack's plain ones."""

import ctypes
import random
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from medsweep_datasets import Shards
from medsweep_models.dgpvae import Config
from medsweep_models.dgpvae.packed import native
from medsweep_models.dgpvae.packed.native import library
from medsweep_models.dgpvae.packed.pack import PACKING, shared_settings
from medsweep_models.dgpvae.packed.stack import Stack
from medsweep_models.icu.windows import TrainingWindows
from tests import ward
from tests.models.dgpvae.test_pack import CPU, PAPER, SMALL, assert_losses_agree, pack_of, readable_losses, variant
from tests.own_table import prepared

pytestmark = [
    pytest.mark.skipif(not native.is_available(), reason="needs an x86 CPU and a C++ compiler"),
    pytest.mark.filterwarnings("error:Training without compilation"),
]
needs_bfloat16 = pytest.mark.skipif(not native.is_available(torch.bfloat16), reason="needs AVX-512 BF16")


@pytest.fixture(scope="module")
def wards(tmp_path_factory):
    """With gaps and static inputs: for a stay's event, a step's number and no label."""
    rows = ward.rows(60).assign(age=lambda rows: rows.index // 12 % 50, died=lambda rows: rows.index // 12 % 2)
    rows.loc[::3, ["MAP", "Glucose"]] = None
    found = []
    for label in ("died", "Glucose", None):
        folder, ignored = tmp_path_factory.mktemp("ward"), ["died"] * (label != "died")
        prepared(folder, rows, stay="stay", time="minute", label=label, inputs=["age"], ignore=ignored)
        found.append(Shards(folder / "shards"))
    return found


def drawn_config(seed):
    """Sizes fall on each side of a vector's and a tile's."""
    draw = random.Random(seed)

    def widths():
        return tuple(draw.choice([1, 5, 16, 33, 70]) for _ in range(draw.randint(1, 3)))

    return Config(
        beta=draw.choice([0, 0.1, 4]),
        latent_dim=draw.choice([2, 3, 8, 17]),
        length_scales=(6.0, 1.5),
        kernel=draw.choice(["cauchy", "rbf", "fractional_brownian"]),
        window=draw.choice([2, 5, 8]),
        conv_channels=draw.choice([1, 7, 20]),
        conv_width=draw.choice([1, 4, 12]),
        encoder_widths=widths(),
        decoder_widths=widths(),
        batch_size=draw.choice([1, 7, 16, 37]),
        gradient_clip=draw.choice([0.5, 1e4]),
        outcome_weight=draw.choice([0, 30, 30]),
        **{name: draw.random() < 0.5 for name in ("look_ahead", "sees_mask", "sees_static", "skip_unobserved")},
    )


def stack_of(config, data, dtype=torch.float32, steps=3):
    """One slot for each posterior, the second padded, after some plain steps."""
    windows = data.cached(TrainingWindows, config.window or 8, CPU)
    stack = Stack(shared_settings(config), windows, 2, config.latent_dim, dtype)
    stack.put(0, config, 2**40 + 5, None)
    stack.put(1, replace(config, latent_dim=config.latent_dim - 1, length_scales=(3.0,), posterior="signed"), 1, None)
    for _ in range(steps):
        stack.step()
    return stack


def one_step(stack, step):
    """The terms, and what it adds to the weights and to Adam's moments, each of which shows every gradient."""
    before = [tensor.clone() for tensor in stack.changed_by_training]
    terms = step()
    return terms, [after - old for after, old in zip(stack.changed_by_training, before, strict=True)]


def assert_steps_agree(config, data):
    plain, compiled = stack_of(config, data), stack_of(config, data)
    step = native.COMPILED_STEP.build(compiled)
    for _ in range(2):  # the second meets what the first left in its memory
        for target, source in zip(compiled.changed_by_training, plain.changed_by_training, strict=True):
            target.copy_(source)
        (expected, changes), (terms, found) = one_step(plain, plain.step), one_step(compiled, step)
        torch.testing.assert_close(terms, expected, rtol=1e-4, atol=1e-5)
        for ours, theirs in zip(found, changes, strict=True):
            torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3 * theirs.abs().max().item())


def assert_encoders_agree(config, data):
    stack = stack_of(config, data)
    columns = 2 * stack.windows.variables + stack.windows.static_width
    for shape in [(1, 1), (3, 7), (11, 40)]:
        stays = torch.randn(*shape, columns, generator=torch.Generator().manual_seed(0))
        found = stack.encoder([1, 0], config.latent_dim, native.COMPILED_STEP.encoder)(stays)
        torch.testing.assert_close(found, stack.encoder([1, 0], config.latent_dim)(stays))


@pytest.mark.parametrize("seed", range(30))
def test_any_model_takes_the_plain_step_and_gives_the_plain_latents(wards, seed):
    assert_steps_agree(drawn_config(seed), wards[seed % 3])
    assert_encoders_agree(drawn_config(seed), wards[seed % 3])


def test_the_narrower_vectors_of_avx2_agree_too(wards, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    assert library.instruction_flags() == ("-mavx2",)
    for seed in range(9):
        assert_steps_agree(drawn_config(seed), wards[seed % 3])
        assert_encoders_agree(drawn_config(seed), wards[seed % 3])


@needs_bfloat16
@pytest.mark.parametrize("seed", range(12))
def test_bfloat16_is_about_as_near_to_float32_as_pytorchs_is(wards, seed):
    def gradients(dtype, build):
        stack = stack_of(replace(drawn_config(seed), batch_size=37), wards[seed % 3], dtype, steps=0)
        return one_step(stack, build(stack))[1][1]

    exact = gradients(torch.float32, lambda stack: stack.step)
    plain, compiled = (gradients(torch.bfloat16, build) for build in (lambda s: s.step, native.COMPILED_STEP.build))
    assert 0 < (compiled - exact).norm() < max(2 * (plain - exact).norm(), 0.01 * exact.norm())


def test_the_papers_trial_follows_the_readable_module_and_scores_as_the_plain_stack(icu_data):
    pack, plain = pack_of({"ours": PAPER}, icu_data, may_compile=True), pack_of({"other": PAPER}, icu_data)
    assert_losses_agree(pack.train(50)["ours"], readable_losses(PAPER, icu_data, 50))
    assert pack.step_path("ours") == "compiled C++"
    plain.add("ours", PAPER, 7, pack.state("ours"))
    found, expected = (one.score(["ours"], "validation")[0] for one in (pack, plain))
    assert found.metrics == pytest.approx(expected.metrics, abs=1e-4)


@pytest.mark.parametrize("precision", ["float32", pytest.param("bfloat16", marks=needs_bfloat16)])
def test_neither_a_diverged_neighbour_nor_a_resume_changes_a_bit(icu_data, precision):
    ours = variant(SMALL, 3, precision=precision, decoder_widths=(7, 5), batch_size=9)
    expected = pack_of({"ours": ours}, icu_data, may_compile=True).train(12)["ours"]["loss"]
    pack = pack_of({"exploding": replace(ours, learning_rate=1e30), "ours": ours}, icu_data, may_compile=True)
    first = pack.train(6)
    assert first["exploding"]["loss"][-1].isnan()
    resumed = PACKING.build(ours, icu_data, CPU, True)
    resumed.add("ours", ours, 7, pack.state("ours"))
    assert torch.equal(torch.cat([first["ours"]["loss"], resumed.train(6)["ours"]["loss"]]), expected)


def test_a_step_leaves_subnormal_numbers_working(icu_data):
    pack_of({"ours": SMALL}, icu_data, may_compile=True).train(1)
    assert (torch.tensor(1e-37) / 100).item() > 0


@pytest.fixture
def new_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    library._library.cache_clear()
    yield tmp_path / "medsweep"
    library._library.cache_clear()


@pytest.mark.slow
def test_two_workers_keep_one_library_which_is_built_again_only_if_damaged(new_cache, monkeypatch):
    command = [sys.executable, "-c", f"from {library.__name__} import library; library()"]
    assert [process.wait() for process in [subprocess.Popen(command), subprocess.Popen(command)]] == [0, 0]
    (kept,) = new_cache.iterdir()
    kept.write_bytes(b"not a library")
    library.library()
    assert ctypes.CDLL(str(kept)).step
    library._library.cache_clear()
    monkeypatch.setattr(library.subprocess, "run", None)
    assert library.library().step


def test_with_no_compiler_trials_stack_in_pytorch(icu_data, monkeypatch):
    assert PACKING.size(CPU) == 1
    monkeypatch.setenv("CXX", "no-such-compiler")
    pack = pack_of({"ours": SMALL}, icu_data, may_compile=True)
    assert_losses_agree(pack.train(3)["ours"], readable_losses(SMALL, icu_data, 3))
    assert (pack.step_path("ours"), PACKING.size(CPU)) == ("stacked pack", 4)


def test_a_compiler_that_fails_costs_only_speed(icu_data, monkeypatch, new_cache):
    monkeypatch.setenv("CXX", "false")
    with pytest.warns(match="which is slower.*false failed"):
        assert PACKING.size(CPU) == 4
    pack = pack_of({"ours": SMALL}, icu_data, may_compile=True)
    assert_losses_agree(pack.train(3)["ours"], readable_losses(SMALL, icu_data, 3))
    assert pack.step_path("ours") == "stacked pack"
