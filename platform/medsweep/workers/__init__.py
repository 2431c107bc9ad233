"""What trains trials: one loop, run on Ray or in this process."""
