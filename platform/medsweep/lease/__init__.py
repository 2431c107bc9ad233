"""What may be lost: who drives a sweep now, and its progress between rungs. The journal is the only fence."""
