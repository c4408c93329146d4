"""The inspector: a page at /inspect that shows recent requests. It is imported only when on."""
