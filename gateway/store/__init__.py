"""State that outlives a request. It is read before the pipeline, and written after it."""
