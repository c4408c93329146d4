"""What a client is allowed to do."""
