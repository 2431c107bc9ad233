"""From what `--data` names to shards that every node can read."""
