"""Short-axis cardiac MRI: ACDC's files, its shards, and clinical indices."""
