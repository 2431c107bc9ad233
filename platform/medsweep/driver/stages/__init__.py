"""The life of a sweep: check, search, confirm, test, register. Each stage does only what the journal lacks."""
