"""The provider's side: how a request is addressed, signed and sent."""
