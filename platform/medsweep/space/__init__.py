"""What to try, and for how long: spaces, searchers and budgets."""
