"""Long-lived processes that train, and the Ray cluster that holds them."""
