"""Turning the winner into a model that needs nothing of ours, and loading such a model."""
