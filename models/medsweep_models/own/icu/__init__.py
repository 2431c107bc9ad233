"""A user's network on ICU shards: who is scored, and the registered model that takes raw rows."""
