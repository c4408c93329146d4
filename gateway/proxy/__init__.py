"""A request's life, with no HTTP library. Start with `lifecycle.py`."""
