"""Volumes in NIfTI files: a user's own, and what cardiac data shares with them."""
