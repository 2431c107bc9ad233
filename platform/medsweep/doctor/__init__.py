"""`medsweep doctor`: whether a sweep could run here, and how to mend what would stop it."""
