"""The Ray backend: actors and Ray Train groups, on a private cluster or the user's."""
