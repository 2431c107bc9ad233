"""A sweep's state in words, tables and charts: for the console, `medsweep report` and the model card."""
