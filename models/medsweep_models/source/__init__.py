"""Reading a recipe's Python without running it: for a sweep's identity, and to register a network as source."""
