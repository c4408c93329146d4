"""Turns fragments into whole calls.

`matching.py` sorts them, `interpret.py` says what they mean, and `release.py` lets them go.
"""
