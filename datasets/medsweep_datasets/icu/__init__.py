"""Intensive-care time series."""
