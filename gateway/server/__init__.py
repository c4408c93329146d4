"""The inbound side: the HTTP server, and the process that runs it."""
