"""Heads, which predict the outcome at each step from summaries of the stay so far."""
