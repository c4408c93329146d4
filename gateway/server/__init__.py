"""HTTP in both directions. This is the only package that imports aiohttp."""

import os

# On import, aiohttp loads the system's certificates twice, which is a quarter of the start-up
# time. upstream.py has TLS contexts of its own, so aiohttp is shown an empty file.
_CERTIFICATES = os.environ.get("SSL_CERT_FILE")
os.environ["SSL_CERT_FILE"] = os.devnull
try:
    import aiohttp  # noqa: F401
finally:
    del os.environ["SSL_CERT_FILE"]
    if _CERTIFICATES is not None:
        os.environ["SSL_CERT_FILE"] = _CERTIFICATES
