"""Reads what a provider's error means: its kind, and what a request would have to do without."""
