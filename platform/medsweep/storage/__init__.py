"""Where sweeps keep their journals, checkpoints, per-patient scores and models."""
