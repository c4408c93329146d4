"""The feed: recent requests with all their traffic, kept in memory for the inspector."""
