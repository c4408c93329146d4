"""Turns fragments into whole calls.

`drafts.py` sorts them, `readings.py` says what they mean, and `release.py` lets them go.
"""
