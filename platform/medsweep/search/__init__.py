"""What to try, and for how long."""
