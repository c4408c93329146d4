"""Shares the process's memory among its open requests."""
