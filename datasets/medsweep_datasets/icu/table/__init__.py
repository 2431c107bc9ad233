"""A user's own table of time series, long or wide."""
