"""A worker as a Ray Train group: one `fit()` that takes trial after trial, each on all of its devices."""
