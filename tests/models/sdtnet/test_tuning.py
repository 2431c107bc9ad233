"""The tuned path against the plain one, and the check that chooses between them."""

import socket
from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest
import torch
from torch import distributed

from benchmarks.sdtnet_step import random_shards
from medsweep_datasets import Shards
from medsweep_models import Replicas
from medsweep_models.sdtnet import Config
from medsweep_models.sdtnet.batches import Batches
from medsweep_models.sdtnet.trial import SegmentationTrial
from medsweep_models.sdtnet.tuning import with_compiled_trunk
from medsweep_models.sdtnet.updates import Updates

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
SMALL = Config(base_width=4, transformer_width=2, batch_size=8, precision="float32")
SIZE = 64
CUDA = pytest.param(torch.device("cuda"), marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    random_shards(out := tmp_path_factory.mktemp("noise"), SIZE)
    return out


@pytest.fixture(scope="module")
def data(folder):
    return Shards(folder)


@pytest.mark.filterwarnings("error:Training without compilation")
@pytest.mark.parametrize("device", [CPU, CUDA], ids=str)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-2), ("bfloat16", 5e-2)])
def test_the_tuned_path_gives_the_plain_losses(data, device, precision, tolerance):
    plain = SegmentationTrial(replace(SMALL, tuned=False), data, 0, device)
    tuned = SegmentationTrial(replace(SMALL, precision=precision), data, 0, device)
    for step in range(3):
        found, expected = tuned.step(), plain.step()
        terms = ["loss", "supervised", "adversarial", "temporal", "discriminator"]
        # The modality's batch norm, over a few similar slices, magnifies each pixel that crosses the threshold.
        terms += ["reconstruction", "kl", "z_reconstruction"] * (step == 0 and precision == "float32")
        for term in terms:
            assert found[term].item() == pytest.approx(expected[term].item(), rel=tolerance), term


def test_the_compiled_trunk_gives_the_plain_step_and_serves_the_next_trial(data):
    """What a GPU compiles, with a backend that needs no GPU."""
    torch.compiler.reset()
    first = replace(SMALL, base_width=2, batch_size=2)
    second = replace(first, lambda0=7.0, anatomy_channels=6, modality_dim=4)
    for config, stance in ((first, "default"), (second, "fail_on_recompile")):
        compiled, plain = (Updates(config, 0, CPU, Replicas(), size=SIZE) for _ in range(2))
        batch = Batches(plain.model, data, 0, CPU, Replicas()).at(0)
        step = with_compiled_trunk(compiled.step, compiled.model.encoder, backend="eager")
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(step(batch, 1e-3), plain.step(batch, 1e-3))
        torch.testing.assert_close(compiled.state(), plain.state())


def scaled_loss(step, batch, rate):
    return (terms := step(batch, rate)) | {"loss": 1.1 * terms["loss"]}


def short_update(step, batch, rate):
    return step(batch, 0.9 * rate)


def raising(*given):
    raise RuntimeError("no graphs")


@pytest.mark.parametrize("fault", [None, scaled_loss, short_update, raising])
def test_a_faster_step_is_kept_only_if_it_matches_and_its_check_leaves_no_trace(data, fault, recwarn):
    config = replace(SMALL, base_width=2, batch_size=4)
    checked, unchecked = (Updates(config, 0, CPU, Replicas(), size=SIZE) for _ in range(2))
    batch = Batches(checked.model, data, 0, CPU, Replicas()).at(0)

    def faster(batch, rate):
        return fault(checked.step, batch, rate) if fault else checked.step(batch, rate)

    def speed_up():
        checked.step(batch, 0.1)  # as a capture's warm-up does
        return faster

    for updates in (checked, unchecked):
        updates.step(batch, 1e-3)
    chosen = checked.sound_step(speed_up, batch, at=1)
    for step in (chosen, unchecked.step):
        step(batch, 1e-3)
    torch.testing.assert_close(checked.state(), unchecked.state(), rtol=0, atol=0)
    has_warned = any("which is slower" in str(warning.message) for warning in recwarn)
    assert (has_warned, chosen is faster) == (bool(fault), not fault)


def test_no_plain_step_needs_memory_once_a_graph_holds_its_own(data, monkeypatch):
    updates, events = Updates(replace(SMALL, base_width=2), 0, CPU, Replicas(), size=SIZE), []
    batch, step = Batches(updates.model, data, 0, CPU, Replicas()).at(0), updates.step
    monkeypatch.setattr(updates, "step", lambda *given: events.append("plain") or step(*given))
    monkeypatch.setattr(torch.cuda, "empty_cache", partial(events.append, "handed back"))
    assert updates.sound_step(lambda: events.append("captured") or step, batch, at=0) is step
    assert events[-3:] == ["plain", "handed back", "captured"]


def choose_as_a_rank(rank, folder, meeting):
    """Only rank 1 has faults. Both then train on, as if there had been no check."""
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{meeting}", timedelta(seconds=30), world_size=2, rank=rank)
    replicas = Replicas(rank, 2)
    config = replace(SMALL, base_width=2, batch_size=4, cycle_steps=10, warmup_cycles=0.1)
    for fault in ("none", "compiling", "the forward pass", "the backward pass", "other losses"):
        checked, unchecked = (Updates(config, 0, CPU, replicas, size=SIZE) for _ in range(2))
        batches = Batches(checked.model, Shards(folder), 0, CPU, replicas)
        for updates in (checked, unchecked):
            updates.step(batches.at(0), 1e-3)
        speed_up = partial(faulty_step, checked, fault if rank else "none")
        chosen = checked.sound_step(speed_up, batches.at(1), at=1)
        assert (chosen == checked.step) == (fault != "none"), fault
        with torch.compiler.set_stance("fail_on_recompile"):  # which could raise on one rank again
            for step in (chosen, unchecked.step):
                step(batches.at(1), 1e-3)
        torch.testing.assert_close(checked.state(), unchecked.state())
    distributed.destroy_process_group()


def faulty_step(updates, fault):
    if fault == "compiling":
        raising()
    if fault == "none":
        return with_compiled_trunk(updates.step, updates.model.encoder, backend="eager")
    if fault == "other losses":
        return partial(scaled_loss, updates.step)

    def step(*given):
        head = updates.model.encoder.head
        add_hook = head.register_forward_pre_hook if "forward" in fault else head.register_full_backward_pre_hook
        with add_hook(raising):
            return updates.step(*given)

    return step


def test_two_ranks_fall_back_together_whatever_fails_on_one(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", next(name for _, name in socket.if_nameindex() if name.startswith("lo")))
    torch.multiprocessing.spawn(choose_as_a_rank, (folder, tmp_path / "meeting"), nprocs=2)
