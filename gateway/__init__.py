"""An LLM reverse proxy. The Python API is private: use the `gateway` command."""

__version__ = "0.2.0"
