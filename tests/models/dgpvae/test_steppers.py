"""When a stack takes a fast path, and when it keeps its plain step."""

from dataclasses import replace
from functools import partial
from unittest.mock import Mock, patch

import pytest
import torch

from medsweep_models.dgpvae import RECIPE
from medsweep_models.dgpvae.packed.cuda_graph import FUSED_GRAPH
from medsweep_models.dgpvae.packed.operations import PLAIN
from medsweep_models.dgpvae.packed.pack import shared_settings
from medsweep_models.dgpvae.packed.stack import Stack
from medsweep_models.dgpvae.packed.steppers import FastPath, Stepper, fastest_sound_stepper
from medsweep_models.training.compiling import uncompiled
from tests.models.dgpvae.test_pack import CPU, PAPER, SMALL

pytestmark = pytest.mark.filterwarnings("error")


def stack_of(data, slots=1, latents=8, config=SMALL, dtype=torch.float32):
    plain = RECIPE.build(config, data, 7, CPU)
    stack = Stack(shared_settings(config), plain.windows, slots, latents, dtype)
    stack.put(0, config, 7, plain.state())
    return stack


def test_a_shape_is_checked_once_and_never_on_the_trials_own_weights(icu_data):
    fast = FastPath("fast", Mock(side_effect=lambda stack: stack.step))
    stacks = [stack_of(icu_data, 1), stack_of(icu_data, 4), stack_of(icu_data, 1, latents=16)]
    assert [fastest_sound_stepper(stack, fast).path for stack in stacks] == ["fast"] * 3
    built = [call.args[0] for call in fast.build.call_args_list]
    assert [stack.latents for stack in built if stack not in stacks] == [8, 16]
    assert not any(stack.state(0, SMALL)["steps"] for stack in stacks)


@pytest.mark.parametrize(("config", "dtype"), [(SMALL, torch.float32), (PAPER, torch.bfloat16)], ids=["small", "paper"])
def test_a_path_that_leaves_out_the_update_is_refused(icu_data, config, dtype):
    idle = PLAIN._replace(adam_update=lambda *arguments: None)
    stack = stack_of(icu_data, config=config, dtype=dtype)
    with pytest.warns(match="which is slower"):
        stepper = fastest_sound_stepper(stack, FastPath("idle", lambda stack: partial(stack.step, idle)))
    assert stepper == Stepper(stack.step, "stacked pack")


def test_where_no_graph_can_be_captured_the_plain_step_trains_from_the_same_weights(icu_data):
    config = replace(SMALL, batch_size=5)  # the verdict on a shape is kept
    with patch("torch.cuda.Stream", side_effect=RuntimeError("no graphs")), pytest.warns(match="which is slower"):
        step, path, _ = fastest_sound_stepper(stack_of(icu_data, config=config), FUSED_GRAPH)
    expected = torch.stack(list(RECIPE.build(config, icu_data, 7, CPU).step().values()))
    torch.testing.assert_close(step()[:, 0], expected, rtol=1e-4, atol=0)
    assert path == "stacked pack"


def test_a_sound_path_that_cannot_be_built_for_a_large_stack_falls_back_for_that_stack_alone(icu_data):
    def build(stack):
        if stack.slots > 2:
            raise torch.OutOfMemoryError
        return stack.step

    with pytest.warns(match="which is slower"):
        assert fastest_sound_stepper(stack_of(icu_data, 4), FastPath("fast", build)).path == "stacked pack"
    assert fastest_sound_stepper(stack_of(icu_data, 2), FastPath("fast", build)).path == "fast"


def test_a_debugger_gets_the_plain_step_and_no_warning_and_leaves_no_verdict(icu_data):
    stack, fast = stack_of(icu_data), FastPath("fast", lambda stack: stack.step)
    for _ in range(2):
        with uncompiled():
            assert fastest_sound_stepper(stack, fast) == Stepper(stack.step, "stacked pack")
        assert fastest_sound_stepper(stack, fast).path == "fast"
