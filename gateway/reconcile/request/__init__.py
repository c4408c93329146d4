"""Makes a conversation valid for the target that it goes to."""
