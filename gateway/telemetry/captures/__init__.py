"""Captures: saved provider replies, which `gateway replay` runs through the pipeline again."""
