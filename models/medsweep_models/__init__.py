"""Networks, losses, packs and metrics, and what the platform asks of a model."""

from medsweep_models.protocols.exact import ExactScores, Findings
from medsweep_models.protocols.inference import Inference
from medsweep_models.protocols.pack import Pack, Packing
from medsweep_models.protocols.pretrained import Pretrained
from medsweep_models.protocols.recipe import Baseline, Objective, Recipe
from medsweep_models.protocols.trial import Score, Trial
from medsweep_models.training.replicas import Replicas

__all__ = [
    "Baseline",
    "ExactScores",
    "Findings",
    "Inference",
    "Objective",
    "Pack",
    "Packing",
    "Pretrained",
    "Recipe",
    "Replicas",
    "Score",
    "Trial",
]
