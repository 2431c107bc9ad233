"""A new project around an installed medsweep."""
