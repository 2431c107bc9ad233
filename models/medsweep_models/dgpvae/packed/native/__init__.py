"""A trial's whole step as compiled C++, for an x86 CPU. It takes a few examples at a time, so they stay in the cache."""
