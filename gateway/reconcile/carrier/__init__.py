"""Carries provider state through clients that have no place for it."""
