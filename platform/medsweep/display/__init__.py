"""What a person sees in a terminal or a job's log."""
