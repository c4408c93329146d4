"""Joins wires and repairs into one path for requests and one for replies. It does no I/O."""
