"""Metrics, logs, traces and captures."""
