"""OpenAI's other routes, which are passed on as they came. `operation.py` is the way in."""
