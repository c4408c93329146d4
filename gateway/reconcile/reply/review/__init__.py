"""Judges whole calls against what the request asked for. `stage.py` is the way in."""
