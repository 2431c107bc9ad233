"""Scores of a representation."""

from medsweep_models.metrics.dci import DCI, FittedDCI, dci, dci_from_importance
from medsweep_models.metrics.mig import mig
from medsweep_models.metrics.modularity import modularity
from medsweep_models.metrics.sap import sap

__all__ = ["DCI", "FittedDCI", "dci", "dci_from_importance", "mig", "modularity", "sap"]
