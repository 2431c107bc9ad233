"""Copying the journal to MLflow."""
