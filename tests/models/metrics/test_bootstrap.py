import pytest
import torch

from medsweep_models import Objective, Score
from medsweep_models.metrics.bootstrap import patient_interval


def test_the_interval_of_a_mean_matches_the_normal_formula():
    values = torch.randn(900, generator=torch.Generator().manual_seed(1))
    seeds = [Score({}, per_patient={"dice": values + shift}) for shift in (1, 3)]
    middle, half_width = 2 + values.mean().item(), 1.96 * values.std().item() / 30
    interval = patient_interval(Objective("dice", "max"), seeds)
    assert interval == pytest.approx([middle - half_width, middle + half_width], abs=0.008)
