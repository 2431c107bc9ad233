class SweepError(RuntimeError):
    """A failure that its message explains in full. Commands print it and exit with status 1."""
