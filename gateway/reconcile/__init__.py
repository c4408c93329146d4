"""Repairs of replies and of history, for every wire alike. Nothing here does I/O."""
