"""All that the platform knows of a model."""
