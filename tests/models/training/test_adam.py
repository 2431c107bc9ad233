import copy

import torch
from torch import nn

from medsweep_models.training.adam import Adam
from medsweep_models.training.adam_state import adam_state


def groups(network):
    """The last layer is never used, so it has no gradient."""
    return [{"params": network[0].parameters()}, {"params": network[1:].parameters(), "lr": 0.3, "betas": (0.5, 0.9)}]


def train(network, optimiser, steps):
    for _ in range(steps):
        optimiser.zero_grad()
        network[:2](torch.eye(3)).square().sum().backward()
        optimiser.step()


def test_it_equals_pytorchs_class_to_the_bit_also_after_a_checkpoint():
    ours = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2), nn.Linear(2, 2))
    theirs = copy.deepcopy(ours)
    train(theirs, expected := torch.optim.Adam(groups(theirs), 0.01), 5)
    train(ours, first := Adam(groups(ours), 0.01), 3)
    resumed = Adam(groups(ours), 0.01)
    resumed.load(ours.named_parameters(), first.state(ours.named_parameters()), 3)
    train(ours, resumed, 2)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    moments = adam_state(expected, theirs.named_parameters())
    torch.testing.assert_close(resumed.state(ours.named_parameters()), moments, rtol=0, atol=0)
