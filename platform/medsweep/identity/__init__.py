"""What makes two runs the same sweep, and where a result came from."""
