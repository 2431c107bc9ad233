"""Finding and reading users' own files."""
