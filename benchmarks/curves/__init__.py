"""Searches compared on stored learning curves, where a trial costs nothing."""
