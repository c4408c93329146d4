"""HTTP in both directions. This is the only package that imports aiohttp."""
