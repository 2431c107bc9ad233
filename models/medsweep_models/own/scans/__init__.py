"""A user's segmenter on scan shards, and the registered model that takes a raw volume."""
