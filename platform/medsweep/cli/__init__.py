"""The `medsweep` command, and the flags of a sweep script. Heavy libraries are imported late."""
