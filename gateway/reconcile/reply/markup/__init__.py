"""Recovers tool calls that a model wrote as text. `stage.py` is the way in."""
