"""`medsweep doctor`: whether a sweep could run here, and how to fix what would stop it."""
