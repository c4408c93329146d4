"""Rewrites a prompt for a server that lacks something. Each pass is Prompt in, Prompt out."""
