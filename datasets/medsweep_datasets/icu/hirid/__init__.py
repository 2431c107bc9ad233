"""HiRID: 18 variables every five minutes, from its imputed, merged or raw stage."""

from medsweep_datasets.icu.hirid.stages import SOURCE, STAGES, source_in, stage_of
from medsweep_datasets.icu.hirid.variables import GRID

__all__ = ["GRID", "SOURCE", "STAGES", "source_in", "stage_of"]
