"""Turning the winner into a registered model that needs nothing of ours."""
