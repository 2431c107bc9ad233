"""From a sweep's declaration and its options to a `Plan`, and the identity that says which stored sweep it means."""
