"""Copying the journal to MLflow's runs and registry."""
