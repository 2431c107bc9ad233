"""A user's pack under a CUDA graph. With no GPU, a recording of its operations stands in for the graph."""

from dataclasses import replace
from unittest.mock import patch

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from medsweep_models.training import compiling
from tests.models.own import networks
from tests.models.own.networks import RECIPE, Config
from tests.models.own.test_pack import VARIED

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
pytestmark = pytest.mark.filterwarnings("error:Training without compilation")


class Recording(TorchDispatchMode):
    """Like a graph, it repeats operations on the same memory, and runs none of the Python that made them."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        outputs = func(*args, **(kwargs or {}))
        self.calls.append((func, *tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, outputs))))
        return outputs

    def replay(self):
        for func, args, kwargs, outputs in self.calls:
            for kept, new in zip(tree_leaves(outputs), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(kept, torch.Tensor) and kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


def recorded(step):
    with Recording() as recording:
        terms = step().detach()
    return lambda: recording.replay() or terms.clone()


capture = recorded if DEVICE.type == "cpu" else compiling.captured


@pytest.fixture
def captures(monkeypatch):
    if DEVICE.type == "cpu":
        monkeypatch.setattr(compiling, "require_no_wait", lambda step: step())
    with patch.object(compiling, "captured", wraps=capture) as watched:
        yield watched


def graphed_pack(data, recipe=RECIPE):
    pack = recipe.packing.build(Config(), data, DEVICE, True)
    pack._graphed = True
    return pack


@pytest.mark.parametrize("twist", ["none", "batch norm"])
def test_a_graph_trains_newcomers_in_place_and_is_replaced_only_to_grow(icu_data, captures, twist):
    pack, plain = graphed_pack(icu_data), {}
    first = Config(twist=twist)
    configs = {"a": first, "b": replace(first, **VARIED), "c": replace(first, penalty=0.3), "d": first, "e": first}
    for joining, leaving, graphs in [("ab", "", 1), ("c", "a", 1), ("", "b", 1), ("de", "", 2)]:
        for key in leaving:
            pack.remove(key)
        for key in joining:
            pack.add(key, configs[key], ord(key), None)
            plain[key] = RECIPE.build(configs[key], icu_data, ord(key), DEVICE)
        for key, losses in pack.train(3).items():
            expected = torch.stack([plain[key].step()["loss"] for _ in range(3)])
            torch.testing.assert_close(losses["loss"], expected, check_device=False)
            torch.testing.assert_close(pack.state(key), plain[key].state(), check_device=False)
            assert pack.score([key], "validation")[0].metrics == pytest.approx(plain[key].score("validation").metrics)
            assert pack.step_path(key) == "stacked CUDA graph"
        assert captures.call_count == graphs


def test_a_graph_that_differs_from_the_step_is_refused_once_and_costs_no_training(icu_data, captures):
    scale = [1.0]

    def loss(*arguments):  # as if the capture had kept a stale number
        return networks.loss(*arguments)["loss"] * scale[0]

    def stale(step):
        scale[0] = 2.0
        replay = capture(step)
        scale[0] = 1.0
        return replay

    captures.side_effect, recipe = stale, networks.recipe_with(loss=loss)
    pack, plain = graphed_pack(icu_data, recipe), recipe.build(Config(), icu_data, 0, DEVICE)
    pack.add("ours", Config(), 0, None)
    with pytest.warns(match="which is slower"):
        losses = pack.train(3)["ours"]["loss"]
    torch.testing.assert_close(losses, torch.stack([plain.step()["loss"] for _ in range(3)]), check_device=False)
    pack.add("other", Config(), 1, None)
    pack.train(1)
    assert (pack.step_path("ours"), captures.call_count) == ("stacked pack", 1)


def test_the_hosts_work_for_a_stretch_does_not_grow_with_the_members(icu_data):
    def operations(members):
        pack = RECIPE.packing.build(Config(), icu_data, DEVICE, False)
        for seed in range(members):
            pack.add(str(seed), Config(), seed, None)
        pack.train(1)
        with Recording() as recording:
            pack.train(1)
        return [func for func, *_ in recording.calls if not func.is_view]

    few = operations(2)
    assert len(operations(9)) == len(few) and torch.ops.aten._local_scalar_dense.default not in few
