"""Turns fragments into whole calls. `drafts.py` sorts them, and `release.py` lets them go."""
