"""Which configuration to try next, and which trials go on: searchers and schedulers."""
