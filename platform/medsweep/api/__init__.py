"""What a user's script or notebook touches."""
